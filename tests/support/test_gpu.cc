#include "tests/support/test_gpu.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "absl/strings/numbers.h"
#include "kernels/base/host.h"
#include "kernels/base/text.h"
#include "kernels/reference/reference.h"
#include "kernels/runtime/variant.h"

namespace kjudge {
namespace {

// Flipping it takes an address between the card's and the host's. Following the card's faults.
constexpr uintptr_t kCardBit = uintptr_t{1} << 62;

std::byte* Flipped(const void* address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the card's addresses are made up.
  return reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(address) ^ kCardBit);
}

class TestGpu final : public Device {
 public:
  TestGpu(TestGpuOptions options, int card) : options_(std::move(options)), card_(card) {
    registry().Add(KernelFor("add", 3));
    registry().Add(KernelFor("neg", 2));
    Kernel product = KernelFor("matmul", 3);
    product.finder.find = [](const CheckedProblem&) {
      return std::vector<std::string>{"tile8", "tile16", "tile32", "tile8"};
    };
    product.finder.prepare = [this](const CheckedProblem& problem,
                                    const std::string& tile) -> absl::StatusOr<Launch> {
      if (tile == "tile32") return absl::UnimplementedError("the tile is too large");
      return LaunchOf(problem, tile == "tile16" ? 0.5 : 2);
    };
    registry().Add(std::move(product));
  }

  const DeviceClass& device_class() const override { return class_; }
  std::string uuid() const override { return absl::StrCat("test-card-", card_); }
  bool IsQuiet(int /*threads*/) const override { return true; }

  DeviceRates Calibrate() const override {
    return {.flops_per_ns = kFlopsPerNs,
            .cached_bytes_per_ns = 1000,
            .bytes_per_ns = 1000,
            .peak_bytes_per_ns = 1000,
            .strided_bytes_per_ns = 500};
  }

  Elapsed Time(absl::FunctionRef<void()> work) const override {
    const int64_t start = now_;
    work();
    return {now_ - start};
  }

  Elapsed TimeCalls(int64_t calls, absl::FunctionRef<void()> call) const override {
    return {Time(call).nanoseconds * calls};
  }

  absl::StatusOr<Launch> PrepareCopy(const Operand& view) const override {
    KJ_ASSIGN_OR_RETURN(const CheckedProblem copy, CheckedProblem::From({"copy", {view}}));
    if (view.strides != Dims{0}) return LaunchOf(copy, 1);
    // The reference would take long over a buffer's zeros.
    return [view](const KernelArguments& arguments) {
      const int64_t size = BytesOf(view.dtype);
      for (int64_t i = 0; i < view.shape[0]; ++i)
        std::copy_n(Flipped(arguments.inputs[0]), size, Flipped(arguments.output) + (i * size));
      return absl::OkStatus();
    };
  }

  bool has_own_memory() const override { return true; }

  MemoryRoom Room() const override {
    int64_t others = 0;
    if (card_ != 0 || !absl::SimpleAtoi(ReadSystemFile(options_.others_file), &others)) others = 0;
    return {options_.memory_bytes, options_.memory_bytes - used_ - others,
            options_.largest_buffer_bytes};
  }

  absl::StatusOr<DeviceMemory> Allocate(int64_t bytes) const override {
    KJ_RETURN_IF_ERROR(health());
    if (const MemoryRoom room = Room();
        bytes > std::min(room.free_bytes, room.largest_buffer_bytes)) {
      return Error(absl::StatusCode::kResourceExhausted,
                   "out of device memory: ", FormatBytes(bytes), " wanted, and ",
                   FormatBytes(room.free_bytes), " free");
    }
    KJ_ASSIGN_OR_RETURN(const DeviceMemory host, Device::Allocate(bytes));
    std::fill_n(host.get(), bytes, std::byte{0x5A});  // As if from an earlier owner.
    used_ += bytes;
    return DeviceMemory(Flipped(host.get()), [this, host, bytes](std::byte*) { used_ -= bytes; });
  }

  absl::Status Upload(std::span<const std::byte> from, void* to) const override {
    KJ_RETURN_IF_ERROR(CrossLink());
    return Device::Upload(from, Flipped(to));
  }

  absl::Status Download(const void* from, std::span<std::byte> to) const override {
    KJ_RETURN_IF_ERROR(CrossLink());
    return Device::Download(Flipped(from), to);
  }

  absl::Status Finish() const override { return health(); }
  absl::Status health() const override {
    return lost_ ? absl::InternalError("an illegal memory access was encountered")
                 : absl::OkStatus();
  }

 private:
  static constexpr double kFlopsPerNs = 10'000;
  static constexpr double kCallNs = 5000;

  absl::Status CrossLink() const {
    std::this_thread::sleep_for(
        std::chrono::microseconds(card_ == options_.slow_link_card ? 10'000 : 200));
    return health();
  }

  Kernel KernelFor(absl::string_view op, size_t tensors) const {
    KernelInfo info = VariantInfo("testgpu", {"test", 1}, op, DTypes(tensors, DType::kF32), "gpu");
    info.layout_limits = {{.layout = Layout::kContiguous, .align_bytes = 16}};
    info.cost.call_ns = kCallNs;
    info.error_bound = ErrorBound(DType::kF32, 1);
    return {std::move(info), [this](const CheckedProblem& problem) -> absl::StatusOr<Launch> {
              if (NegatedElements(problem) == 8000) return absl::UnimplementedError("not 8000");
              return LaunchOf(problem, 1);
            }};
  }

  static int64_t NegatedElements(const CheckedProblem& problem) {
    return problem.op() == "neg" ? ElementCount(problem.output().shape) : 0;
  }

  Launch LaunchOf(const CheckedProblem& problem, double slowness) const {
    return [this, problem, slowness](const KernelArguments& arguments) {
      const std::string fuse = Environment("KJUDGE_TEST_FUSE");
      const int64_t negated = NegatedElements(problem);
      if (negated == 5000 || (negated == 6000 && unlink(fuse.c_str()) == 0)) lost_ = true;
      while (negated == 7000 && access(fuse.c_str(), F_OK) == 0)
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
      // A real card's fault shows only when its work is waited for.
      if (lost_ || negated == 8500) return absl::OkStatus();
      now_ += SaturatingRound(slowness * (kCallNs + (problem.inference().flops / kFlopsPerNs)));
      std::vector<const void*> buffers;
      for (size_t i = 0; i < arguments.inputs.size(); ++i) {
        const Operand& view = problem.inputs()[i];
        buffers.push_back(Flipped(arguments.inputs[i]) - (view.offset * BytesOf(view.dtype)));
      }
      if (negated == 9000) std::fill_n(Flipped(arguments.output) + (4 * negated), 4, std::byte{1});
      if (negated == 9500) std::fill_n(Flipped(arguments.output) - 4, 4, std::byte{1});
      return RunReference(problem, buffers, Flipped(arguments.output));
    };
  }

  TestGpuOptions options_;
  int card_;
  DeviceClass class_{"testgpu", "Test Card 100", "t1", 1 << 20, 8, "1.0"};
  mutable std::atomic<int64_t> now_ = 0;
  mutable std::atomic<int64_t> used_ = 0;
  mutable std::atomic<bool> lost_ = false;
};

}  // namespace

Backend TestGpuBackend(const TestGpuOptions& options) {
  return {"testgpu",
          [options]() -> absl::StatusOr<std::vector<std::string>> {
            if (options.cards == 0) return absl::NotFoundError("no test card is fitted");
            return NumberedDevices("testgpu", options.cards);
          },
          [options](size_t position) -> absl::StatusOr<std::unique_ptr<Device>> {
            const auto card = static_cast<int>(position);
            if (card == options.broken_card) return absl::InternalError("it fell off the bus");
            return std::make_unique<TestGpu>(options, card);
          }};
}

}  // namespace kjudge
