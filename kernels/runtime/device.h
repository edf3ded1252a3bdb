#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/core/device_class.h"
#include "kernels/runtime/kernel.h"

namespace kjudge {

struct Elapsed {
  int64_t nanoseconds = 0;
  bool contended = false;  // Other processes measurably competed for the device meanwhile.
};

// One piece of hardware and its kernels. Thread-safe once its registry is filled.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceClass& device_class() const = 0;
  // Equal for one physical device across processes and backends.
  virtual std::string uuid() const = 0;

  virtual DeviceRates Calibrate() const = 0;
  // By the device's own timer.
  virtual Elapsed Time(absl::FunctionRef<void()> work) const = 0;
  // Watches briefly for whether other processes leave room for a kernel of `threads`.
  virtual bool IsQuiet(int threads) const = 0;

  // The layout fix. `first` is the view's first element.
  virtual void CopyToContiguous(const Operand& view, const void* first, void* copy) const = 0;

  Registry& registry() { return registry_; }
  const Registry& registry() const { return registry_; }

  std::vector<KernelInfo> DescribeKernels() const {
    std::vector<KernelInfo> infos;
    infos.reserve(registry_.kernels().size());
    for (const Kernel& kernel : registry_.kernels()) infos.push_back(kernel.info);
    return infos;
  }

 private:
  Registry registry_;
};

}  // namespace kjudge
