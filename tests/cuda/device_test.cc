// The device's memory, transfers, health and timer, on the emulator.

#include "kernels/core/catalogue.h"
#include "kernels/core/op.h"
#include "tests/cuda/device_checks.h"
#include "tests/cuda/emulated_device.h"

namespace kjudge {
namespace {

constexpr int64_t kMiB = 1 << 20;

// A stream of the caller's own, with the device current as it would be there.
CudaStream CallersStream() {
  cudaStream_t stream = nullptr;
  EXPECT_EQ(cudaSetDevice(0), cudaSuccess);
  EXPECT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  return CudaStream(stream);
}

absl::Status RunOne(BoundKernel& kernel, const DeviceMemory& input, const DeviceMemory& output,
                    void* stream = nullptr) {
  return kernel.Run(std::array<const void*, 1>{input.get()}, output.get(), stream);
}

TEST(CudaDevice, ListsAValidCatalogueWithOwnKernelsForEveryOp) {
  const EmulatedDevice device({.multiprocessors = 1, .cache_bytes = 64 << 10});
  const absl::StatusOr<Catalogue> catalogue =
      Catalogue::From(device->device_class(), device->Calibrate(), device->DescribeKernels());
  ASSERT_OK(catalogue);
  EXPECT_TRUE(catalogue->rates().calibrated());
  EXPECT_EQ(catalogue->device_class().architecture, "sm_90");
  for (const OpDefinition& op : BuiltInOps()) {
    for (const DType dtype : {DType::kF32, DType::kF16, DType::kBF16}) {
      EXPECT_TRUE(std::ranges::any_of(catalogue->KernelsFor(op.name),
                                      [&](const KernelInfo& kernel) {
                                        return kernel.id.dtypes[op.arity - 1] == dtype &&
                                               kernel.name.starts_with("cuda/");
                                      }))
          << op.name << " " << NameOf(dtype);
    }
  }
}

TEST(CudaDevice, TransfersKeepTheirBytes) { ExpectTransfersKeepBytes(*EmulatedDevice()); }

TEST(CudaDevice, WorksAfterRunningOutOfMemory) {
  ExpectWorksAfterRunningOutOfMemory(*EmulatedDevice({.memory_bytes = 8 * kMiB}));
}

TEST(CudaDevice, DroppedMemoryCountsAsFreeAndIsReused) {
  const EmulatedDevice device({.memory_bytes = 8 * kMiB});
  DeviceMemory memory = device->Allocate(6 * kMiB).value();
  EXPECT_EQ(device->Room().free_bytes, 2 * kMiB);
  memory.reset();  // Its release is still queued.
  EXPECT_OK(device->Allocate(7 * kMiB));
  ASSERT_OK(device->Finish());
  EXPECT_EQ(device->Room().free_bytes, 8 * kMiB);
}

TEST(CudaDevice, AWorkspaceThatDoesNotFitIsALackOfMemory) {
  const EmulatedDevice device({.memory_bytes = 4 * kMiB});
  BoundKernel sum = device.BindFirst("sum f32:524288");
  const DeviceMemory input = device->Allocate(2 * kMiB).value();
  const DeviceMemory output = device->Allocate(kMiB).value();
  DeviceMemory rest = device->Allocate(kMiB).value();
  EXPECT_ERROR(RunOne(sum, input, output), kResourceExhausted, "allocating a workspace");
  EXPECT_OK(device->health());
  rest.reset();
  EXPECT_OK(RunOne(sum, input, output));
  EXPECT_OK(device->Finish());
}

TEST(CudaDevice, MemoryMayBeDroppedWhileACallersStreamStillUsesIt) {
  EmulatedDevice device;
  const CudaStream stream = CallersStream();
  BoundKernel neg = device.BindFirst("neg f32:64");
  ASSERT_OK(
      RunOne(neg, device->Allocate(256).value(), device->Allocate(256).value(), stream.get()));
  ASSERT_OK(device->Finish());
  EXPECT_EQ(cudaStreamSynchronize(stream.get()), cudaSuccess);
  EXPECT_EQ(device.gpu().launches.at(0).stream, stream.get());
}

TEST(CudaDevice, ALaunchOnACallersStreamWaitsForNothing) {
  EmulatedDevice device;
  const DeviceMemory input = device->Allocate(2 * kMiB).value();
  const DeviceMemory output = device->Allocate(4).value();
  const CudaStream stream = CallersStream();
  BoundKernel sum = device.BindFirst("sum f32:524288");
  ASSERT_OK(RunOne(sum, input, output, stream.get()));
  EXPECT_TRUE(device.gpu().launches.empty());
  EXPECT_EQ(cudaStreamSynchronize(stream.get()), cudaSuccess);
  EXPECT_EQ(device.gpu().launches.size(), 2);
}

TEST(CudaDevice, LeavesTheCallersContextCurrent) {
  EmulatedDevice device;
  EXPECT_EQ(device.gpu().context, nullptr);
  int another_device = 0;
  device.gpu().context = &another_device;
  const CheckedProblem problem = ProblemOf("sum f32:100000");
  EXPECT_GT(ExpectConform(*device, device.KernelsFor(problem), problem, 1), 0);
  EXPECT_EQ(device.gpu().context, &another_device);
}

TEST(CudaDevice, HealthSeesAFaultThatTheCallerMetFirst) {
  EmulatedDevice device;
  device.AllowLoss();
  const DeviceMemory small = device->Allocate(256).value();
  const CudaStream stream = CallersStream();
  BoundKernel neg = device.BindFirst("neg f32:65");
  ASSERT_OK(RunOne(neg, small, small, stream.get()));
  EXPECT_OK(device->health());
  EXPECT_EQ(cudaStreamSynchronize(stream.get()), cudaErrorIllegalAddress);
  EXPECT_ERROR(device->health(), kInternal, "CUDA error 700");
  EXPECT_ERROR(device->Allocate(1), kInternal, "CUDA error 700");
  EXPECT_ERROR(device->Finish(), kInternal, "CUDA error 700");
  EXPECT_TRUE(device->TimeCalls(3, [] {}).contended);
  EXPECT_FALSE(device->Calibrate().calibrated());
}

TEST(CudaDeviceWithoutPools, RunsKernelsThatNeedAWorkspace) {
  const EmulatedDevice device({.has_pools = false});
  ExpectTransfersKeepBytes(*device);
  const CheckedProblem problem = ProblemOf("sum f32:100000");
  EXPECT_GT(ExpectConform(*device, device.KernelsFor(problem), problem, 1), 0);
}

TEST(CudaDeviceWithoutPools, CountsItsMemoryAndWorksAfterRunningOut) {
  const EmulatedDevice device({.memory_bytes = 8 * kMiB, .has_pools = false});
  DeviceMemory memory = device->Allocate(6 * kMiB).value();
  EXPECT_EQ(device->Room().free_bytes, 2 * kMiB);
  memory.reset();
  EXPECT_EQ(device->Room().free_bytes, 8 * kMiB);
  ExpectWorksAfterRunningOutOfMemory(*device);
}

TEST(CudaDeviceWithoutPools, FreesNothingThatACallersStreamStillUses) {
  EmulatedDevice device({.has_pools = false});
  const CudaStream stream = CallersStream();
  BoundKernel sum = device.BindFirst("sum f32:524288");
  ASSERT_OK(
      RunOne(sum, device->Allocate(2 * kMiB).value(), device->Allocate(4).value(), stream.get()));
  EXPECT_EQ(cudaStreamSynchronize(stream.get()), cudaSuccess);
  EXPECT_EQ(device.gpu().launches.size(), 2);
}

// Opens the device, and sums ones in two launches.
absl::StatusOr<float> SumOfOnes(const std::vector<float>& ones) {
  KJ_ASSIGN_OR_RETURN(const std::unique_ptr<Device> device, MakeCudaDevice(0, {}));
  const CheckedProblem problem = ProblemOf(absl::StrCat("sum f32:", ones.size()));
  const auto kernel = std::ranges::find(device->registry().kernels(), "sum",
                                        [](const Kernel& k) { return k.info.id.op; });
  KJ_ASSIGN_OR_RETURN(BoundKernel bound, BoundKernel::Bind(*device, *kernel, problem));
  float sum = 0;
  const absl::Status status = bound.RunFromHost(std::array<const void*, 1>{ones.data()},
                                                std::as_writable_bytes(std::span(&sum, 1)));
  EXPECT_OK(device->health());
  KJ_RETURN_IF_ERROR(status);
  return sum;
}

TEST(CudaDevice, NoFailedCallGivesAWrongAnswerOrLosesTheDevice) {
  const std::vector<float> ones(100'000, 1);
  int reported = 0;
  for (int call = 1;; ++call) {
    const emulator::Gpu gpu({.failing_call = call});
    const absl::StatusOr<float> sum = SumOfOnes(ones);
    if (sum.ok()) {
      EXPECT_EQ(*sum, 100'000) << "call " << call;  // It was one that releases something.
    } else {
      EXPECT_ERROR(sum, kInternal, "CUDA error 999");
      ++reported;
    }
    EXPECT_EQ(gpu.complaint, "") << "call " << call;
    EXPECT_EQ(gpu.handles, 0) << "call " << call;
    if (gpu.calls < call) break;
  }
  EXPECT_GT(reported, 30);
}

TEST(CudaTimer, FlushesTheCacheBeforeEachCallAndCountsOnlyTheCall) {
  constexpr int kCacheBytes = 64 << 10;
  EmulatedDevice device({.cache_bytes = kCacheBytes});
  const DeviceMemory memory = device->Allocate(kMiB).value();
  BoundKernel neg = device.BindFirst("neg f32:50000");
  const Elapsed elapsed = device->TimeCalls(1000, [&] { EXPECT_OK(RunOne(neg, memory, memory)); });
  const std::vector<emulator::LaunchRecord>& launches = device.gpu().launches;
  ASSERT_EQ(launches.size(), 3 * 7);  // A sweep, a hold and the call.
  for (size_t i = 0; i < launches.size(); i += 3) {
    EXPECT_GE(launches[i].loaded[16], 2 * kCacheBytes);
    EXPECT_EQ(launches[i + 2].stored[16], 200'000);
  }
  EXPECT_EQ(elapsed.nanoseconds, 1000 * launches.back().blocks * emulator::kBlockNs);
  EXPECT_FALSE(elapsed.contended);
}

TEST(CudaTimer, ATimeMayFallBetweenTicksAndIgnoresAStrayCall) {
  EmulatedDevice device({.cache_bytes = 64 << 10});
  emulator::Gpu& gpu = device.gpu();
  const DeviceMemory memory = device->Allocate(256).value();
  BoundKernel neg = device.BindFirst("neg f32:1");
  ASSERT_OK(RunOne(neg, memory, memory));
  ASSERT_OK(device->Finish());
  cudaStream_t stream = gpu.launches.back().stream;
  constexpr std::array<uint64_t, 7> kLengths = {5000, 6000, 5000, 90'000, 5000, 6000, 5000};
  size_t call = 0;
  const Elapsed elapsed = device->TimeCalls(10, [&] {
    stream->queued.emplace_back([&gpu, length = kLengths.at(call++)] { gpu.now_ns += length; });
  });
  EXPECT_EQ(elapsed.nanoseconds, 10 * 5400);
}

TEST(CudaTimer, HoldsOfOneLengthEndAtDifferentTimes) {
  EmulatedDevice device({.cache_bytes = 64 << 10});
  std::set<uint64_t> holds;
  for (int i = 0; i < 7; ++i) {
    const uint64_t before = device.gpu().watched_ns;
    EXPECT_FALSE(device->TimeCalls(1, [] {}).contended);
    holds.insert(device.gpu().watched_ns - before);
  }
  EXPECT_EQ(holds.size(), 7);
}

TEST(CudaTimer, NoticesAnotherProcess) {
  EXPECT_TRUE(EmulatedDevice()->IsQuiet(1));
  EXPECT_FALSE(EmulatedDevice({.other_process_ns = 1'000'000})->IsQuiet(1));
}

}  // namespace
}  // namespace kjudge
