#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/core/device_class.h"
#include "kernels/core/memory_room.h"
#include "kernels/runtime/kernel.h"

namespace kjudge {

struct Elapsed {
  int64_t nanoseconds = 0;
  bool contended = false;  // Other processes measurably competed for the device meanwhile.
};

// A device's memory, aligned to 256 bytes. The host may add offsets to its address, but may follow
// it only on a device that works in host memory. It may be dropped while work that uses it is still
// queued, and must be dropped before its device.
using DeviceMemory = std::shared_ptr<std::byte>;

// One piece of hardware and its kernels. Launches and transfers take effect in the order of their
// calls. The defaults suit a device that works in host memory. Thread-safe once its registry is
// filled.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceClass& device_class() const = 0;
  // Equal for one physical device across processes and backends. One that computes on the host's
  // CPUs gives MachineId().
  virtual std::string uuid() const = 0;

  // All but the transfer rates, which MeasureTransfers adds.
  virtual DeviceRates Calibrate() const = 0;
  // By the device's own timer, until the work is done.
  virtual Elapsed Time(absl::FunctionRef<void()> work) const = 0;
  // The time of so many calls. A GPU starts each with a cold cache, and may make fewer and scale.
  virtual Elapsed TimeCalls(int64_t calls, absl::FunctionRef<void()> call) const;
  // The same, where each call finds these bytes of the device's in memory, and not in a cache.
  virtual Elapsed TimeColdCalls(int64_t calls, absl::FunctionRef<void()> call,
                                std::span<const std::byte> /*cold*/) const {
    return TimeCalls(calls, call);
  }
  // Watches briefly for whether other processes leave room for a kernel of `threads`.
  virtual bool IsQuiet(int threads) const = 0;

  // The layout fix: a launch that copies its one input, which is not empty, to contiguous.
  virtual absl::StatusOr<Launch> PrepareCopy(const Operand& view) const = 0;

  virtual bool has_own_memory() const { return false; }
  virtual MemoryRoom Room() const { return {}; }
  // Takes 0 bytes too. RESOURCE_EXHAUSTED when there is no room, or it is above the largest buffer.
  virtual absl::StatusOr<DeviceMemory> Allocate(int64_t bytes) const;
  // Both take any size and alignment, and are done with the host's bytes when they return.
  virtual absl::Status Upload(std::span<const std::byte> from, void* to) const;
  virtual absl::Status Download(const void* from, std::span<std::byte> to) const;
  // Waits for the work that is queued, and returns its error.
  virtual absl::Status Finish() const { return absl::OkStatus(); }
  // An error, for good, once the device is lost to this process. It waits for nothing.
  virtual absl::Status health() const { return absl::OkStatus(); }

  Registry& registry() { return registry_; }
  const Registry& registry() const { return registry_; }

  std::vector<KernelInfo> DescribeKernels() const;

 private:
  Registry registry_;
};

}  // namespace kjudge
