#include "client/local/local_executor.h"
#include "kernels/backends.h"
#include "tests/support/client_helpers.h"
#include "tests/support/daemon_process.h"
#include "tests/support/matchers.h"
#include "tests/support/test_gpu.h"

namespace kjudge {
namespace {

// The daemon has none of the devices that run here.
class LocalGpu : public testing::Test {
 protected:
  void SetUp() override { ASSERT_OK(daemon_.Start({"--devices", "none"})); }

  static void ExpectMultiplies(const LocalExecutor& executor, const std::string& device) {
    const std::vector<float> a = {0, 1, 2, 3, 4};
    std::vector<float> c(4);
    const absl::StatusOr<Candidate> ran =
        executor.Run(QueryOf("matmul f32:2x2:o=1 f32:2x2:T:o=1"),
                     std::array{BytesIn(a), BytesIn(a)}, BytesOut(c));
    ASSERT_OK(ran);
    EXPECT_EQ(ran->device, device);
    EXPECT_GT(ran->transfer_ns, 0);
    EXPECT_THAT(c, testing::ElementsAre(5, 11, 11, 25));
  }

  DaemonProcess daemon_;
  Client client_ = daemon_.Connect();
};

TEST_F(LocalGpu, HostDataIsCopiedInAndOut) {
  const LocalExecutor executor =
      LocalExecutor::Create(client_, TestGpuBackend().open(0).value()).value();
  ExpectMultiplies(executor, "testgpu:0");
  EXPECT_ERROR(executor.Prepare(QueryOf("exp f32:4")), kNotFound, "no kernel for exp");
  EXPECT_INVALID(executor.Prepare(QueryOf("neg f32:4@cuda:0")), "can run only on testgpu:0");
  EXPECT_ERROR(executor.Prepare(QueryOf("neg f32:0"))->Enqueue({}, {}, nullptr),
               kFailedPrecondition, "only CUDA");
}

TEST_F(LocalGpu, ADeviceThatTheProgramLostBlamesNoKernel) {
  const std::shared_ptr<const Device> card = TestGpuBackend().open(0).value();
  const LocalExecutor executor = LocalExecutor::Create(client_, card).value();
  const std::vector<float> x(5000);
  std::vector<float> y(5000);
  ASSERT_FALSE(executor.Run(QueryOf("neg f32:5000"), std::array{BytesIn(x)}, BytesOut(y)).ok());
  EXPECT_ERROR(executor.Prepare(QueryOf("matmul f32:2x2 f32:2x2")), kInternal, "illegal memory");
  ExpectMultiplies(LocalExecutor::Create(client_, TestGpuBackend().open(0).value()).value(),
                   "testgpu:0");
}

TEST_F(LocalGpu, AKernelForMemoryOnTheCardIsTriedOnItsProblemBeforeItIsHandedOut) {
  const LocalExecutor executor =
      LocalExecutor::Create(client_, TestGpuBackend().open(0).value()).value();
  ASSERT_OK(executor.Prepare(QueryOf("neg f32:8400@testgpu:0")));
  EXPECT_ERROR(executor.Prepare(QueryOf("neg f32:8500@testgpu:0")), kNotFound, "wrong result");
}

TEST_F(LocalGpu, AnUnknownDeviceIsRefused) {
  EXPECT_ERROR(LocalExecutor::Create(client_, "tpu"), kNotFound, "tpu");
  EXPECT_ERROR(LocalExecutor::Create(client_, "cuda:99"), kNotFound, "cuda");
}

TEST_F(LocalGpu, RunsOnVulkanAndCudaWhereTheyAre) {
  bool ran = false;
  for (const Backend& backend : BuiltInBackends()) {
    if (backend.name == "cpu" || !backend.list().ok()) continue;
    ExpectMultiplies(LocalExecutor::Create(client_, backend.name).value(), backend.name + ":0");
    ran = true;
  }
  if (!ran) GTEST_SKIP() << "this machine has neither";
}

}  // namespace
}  // namespace kjudge
