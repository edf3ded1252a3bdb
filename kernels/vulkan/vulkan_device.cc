#include "kernels/vulkan/vulkan_device.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "kernels/base/host.h"
#include "kernels/vulkan/calibrate.h"
#include "kernels/vulkan/kernel_lists.h"
#include "kernels/vulkan/visibility.h"

namespace kjudge::vulkan {
namespace {

class VulkanDevice final : public Device {
 public:
  explicit VulkanDevice(std::unique_ptr<Context> context) : context_(std::move(context)) {
    for (const auto add : {AddMapKernels, AddReductionKernels, AddRowKernels, AddMatmulKernels,
                           AddAttentionKernels, AddConvKernels}) {
      add(*context_, registry());
    }
  }

  const DeviceClass& device_class() const override { return adapter().device_class; }
  std::string uuid() const override { return adapter().uuid; }

  DeviceRates Calibrate() const override {
    // A device that is full for now gets modest rates, marked to be measured again.
    constexpr DeviceRates kUnmeasured{.flops_per_ns = 1,
                                      .cached_bytes_per_ns = 1,
                                      .bytes_per_ns = 1,
                                      .peak_bytes_per_ns = 1,
                                      .strided_bytes_per_ns = 1,
                                      .contended = true};
    return MeasureRates(*this, *context_).value_or(kUnmeasured);
  }

  Elapsed Time(absl::FunctionRef<void()> work) const override { return TimeEach(1, work, nullptr); }

  Elapsed TimeCalls(int64_t calls, absl::FunctionRef<void()> call) const override {
    if (context_->traits().software) return Device::TimeCalls(calls, call);
    // Vulkan does not tell the size of the cache. Without room to evict it, calls are timed warm.
    constexpr int64_t kBeyondCache = 128 << 20;
    const MemoryRoom room = Room();
    const DeviceMemory evicting =
        Allocate(std::min({kBeyondCache, room.largest_buffer_bytes, room.free_bytes / 2}))
            .value_or(nullptr);
    const int64_t made = std::clamp<int64_t>(calls, 1, CommandQueue::kTimestamps / 2);
    Elapsed elapsed = TimeEach(made, call, evicting.get());
    elapsed.nanoseconds = SaturatingMultiply(elapsed.nanoseconds, calls) / made;
    return elapsed;
  }

  // Vulkan shows nothing of other processes' use of a GPU.
  bool IsQuiet(int /*threads*/) const override {
    return !context_->traits().software ||
           !TimeShortBurst(*this, *context_).value_or(Elapsed{}).contended;
  }

  absl::StatusOr<Launch> PrepareCopy(const Operand& view) const override {
    return CopyLaunch(*context_, view);
  }

  bool has_own_memory() const override { return true; }
  MemoryRoom Room() const override { return context_->pool.Room(); }
  absl::StatusOr<DeviceMemory> Allocate(int64_t bytes) const override {
    return context_->pool.Allocate(bytes);
  }

  absl::Status Upload(std::span<const std::byte> from, void* to) const override {
    if (from.empty()) return health();
    const absl::StatusOr<Location> at = context_->pool.Locate(to, 0, std::ssize(from));
    KJ_RETURN_IF_ERROR(Located(at.status(), "cannot upload"));
    return context_->queue.Upload(from, at->allocation.buffer, at->allocation.offset + at->offset);
  }

  absl::Status Download(const void* from, std::span<std::byte> to) const override {
    if (to.empty()) return health();
    const absl::StatusOr<Location> at = context_->pool.Locate(from, 0, std::ssize(to));
    KJ_RETURN_IF_ERROR(Located(at.status(), "cannot download"));
    return context_->queue.Download(at->allocation.buffer, at->allocation.offset + at->offset, to);
  }

  absl::Status Finish() const override {
    KJ_RETURN_IF_ERROR(context_->queue.Finish());
    return context_->pool.Trim();
  }

  absl::Status health() const override { return context_->device->health(); }

 private:
  const Adapter& adapter() const { return context_->device->adapter(); }

  // The sum of the calls' times. Before each, the allocation at `evicting` is overwritten.
  Elapsed TimeEach(uint32_t calls, absl::FunctionRef<void()> call, const void* evicting) const {
    const std::scoped_lock lock(timing_);
    CommandQueue& queue = context_->queue;
    const absl::StatusOr<Location> evicted = context_->pool.Locate(evicting, 0, 0);
    // On an empty queue, the work is not cut in two by a submission that earlier work forces.
    absl::Status status = queue.Finish();
    const int64_t waited_before = WaitedNs();
    const auto start = std::chrono::steady_clock::now();
    for (uint32_t i = 0; i < calls; ++i) {
      if (evicted.ok()) status.Update(queue.Clear(evicted->allocation));
      status.Update(queue.Stamp(2 * i));
      call();
      status.Update(queue.Stamp((2 * i) + 1));
    }
    const absl::StatusOr<double> stamped = status.ok() ? queue.StampedNs(2 * calls) : status;
    const int64_t wall = std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
    // A software device's own threads outnumber the CPUs, and wait a little for each other.
    const bool contended = WaitedNs() - waited_before > (wall / 2) + 200'000;
    if (!stamped.ok()) return {std::max<int64_t>(wall, 1), true};
    return {std::max<int64_t>(SaturatingRound(*stamped), 1), contended};
  }

  int64_t WaitedNs() const { return context_->traits().software ? RunQueueWaitNs(getpid()) : 0; }

  std::unique_ptr<Context> context_;
  mutable std::mutex timing_;  // Of the queue's timestamps.
};

}  // namespace

absl::StatusOr<std::vector<std::string>> ListDevices(const Options& options) {
  KJ_ASSIGN_OR_RETURN(const std::vector<size_t> visible, VisibleAdapters(options));
  return NumberedDevices("vulkan", visible.size());
}

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const Options& options, size_t index) {
  KJ_ASSIGN_OR_RETURN(const std::vector<size_t> visible, VisibleAdapters(options));
  if (index >= visible.size()) {
    return Error(absl::StatusCode::kNotFound, "there is no device vulkan:", index,
                 "; the last is vulkan:", visible.size() - 1);
  }
  KJ_ASSIGN_OR_RETURN(std::unique_ptr<LogicalDevice> device,
                      LogicalDevice::Open(options, visible[index]));
  auto context = std::make_unique<Context>(std::move(device), options.cache_directory);
  KJ_RETURN_IF_ERROR(context->pipelines.Start());
  KJ_RETURN_IF_ERROR(context->queue.Start());
  return std::make_unique<VulkanDevice>(std::move(context));
}

}  // namespace kjudge::vulkan
