#include "kernels/cpu/cpu_device.h"

#include <unistd.h>

#include <chrono>

#include "kernels/base/host.h"
#include "kernels/cpu/calibrate.h"
#include "kernels/cpu/cpu_info.h"
#include "kernels/cpu/eviction.h"
#include "kernels/cpu/kernel_lists.h"
#include "kernels/cpu/map_plan.h"
#include "kernels/cpu/simd/move_math.h"

namespace kjudge {
namespace {

// Powers of two and all of them, so that any budget has a variant within a factor of two.
std::vector<int> ThreadCounts(int cpus) {
  std::vector<int> counts;
  for (int threads = 1; threads < cpus; threads *= 2) counts.push_back(threads);
  counts.push_back(cpus);
  return counts;
}

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(std::span<const int> thread_counts) {
    for (const int threads : thread_counts) {
      for (const auto add :
           {AddOneDnnKernels, AddOneDnnBf16Kernels, AddBlisKernels, AddLibxsmmKernels,
            AddSimdGemmKernels, AddFewRowKernels, AddUnaryKernels, AddBinaryKernels, AddMoveKernels,
            AddReductionKernels, AddRowKernels, AddFlashAttentionKernels, AddDecodeAttentionKernels,
            AddIm2colKernels, AddDirectConvKernels, AddOneDnnConvKernels}) {
        add(threads, registry());
      }
    }
  }

  const DeviceClass& device_class() const override { return class_; }
  std::string uuid() const override { return MachineId(); }
  DeviceRates Calibrate() const override { return CalibrateCpu(*this, cpus_); }

  Elapsed Time(absl::FunctionRef<void()> work) const override {
    const int64_t waited_before = RunQueueWaitNs(getpid());
    const auto start = std::chrono::steady_clock::now();
    work();
    const int64_t elapsed =
        std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
    // The fixed allowance covers waking the threads of an idle machine.
    const int64_t allowed = (elapsed / 20) + 30'000;
    return {elapsed, RunQueueWaitNs(getpid()) - waited_before > allowed};
  }

  Elapsed TimeColdCalls(int64_t calls, absl::FunctionRef<void()> call,
                        std::span<const std::byte> cold) const override {
    const int64_t made = std::min<int64_t>(calls, 8);
    std::chrono::nanoseconds total{0};
    const Elapsed with_evictions = TimeCalls(made, [&] {
      EvictFromCaches(cold);
      const auto start = std::chrono::steady_clock::now();
      call();
      total += std::chrono::steady_clock::now() - start;
    });
    return {total.count() * calls / made, with_evictions.contended};
  }

  bool IsQuiet(int threads) const override {
    const int wanted = threads > 0 ? std::min(threads, cpus_) : cpus_;
    return CpusLeftByOthers(std::chrono::milliseconds(100)) >= wanted - 0.5;
  }

  absl::StatusOr<Launch> PrepareCopy(const Operand& view) const override {
    return MapPlan({&view, 1}, view, CastMath(view.dtype, view.dtype), 1);
  }

 private:
  int cpus_ = UsableCpus();
  DeviceClass class_ = DetectCpuClass();
};

}  // namespace

std::unique_ptr<Device> MakeCpuDevice() { return MakeCpuDevice(ThreadCounts(UsableCpus())); }

std::unique_ptr<Device> MakeCpuDevice(std::span<const int> thread_counts) {
  return std::make_unique<CpuDevice>(thread_counts);
}

Backend CpuBackend() {
  return {"cpu", [] { return std::vector<std::string>{"cpu"}; },
          [](size_t) { return MakeCpuDevice(); }};
}

}  // namespace kjudge
