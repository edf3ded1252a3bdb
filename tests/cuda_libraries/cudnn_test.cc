#include "kernels/base/host.h"
#include "kernels/cuda/kernel_lists.h"
#include "kernels/cuda/libraries/cudnn_planner.h"
#include "kernels/judge/edge_check.h"
#include "kernels/runtime/found_kernels.h"
#include "tests/cuda_libraries/described_cudnn.h"
#include "tests/cuda_libraries/library_device.h"

namespace kjudge {
namespace {

class DescribedGpuTest : public testing::Test {
 protected:
  void Start(const emulator::GpuFacts& gpu) {
    const absl::Status loaded = LoadCudnn();
    if (!loaded.ok() && Environment("KJUDGE_REQUIRE_GPU") != "1") GTEST_SKIP() << loaded.message();
    ASSERT_OK(loaded);
    cudnn_ = std::make_unique<emulator::DescribedCudnn>(gpu);
    device_ = std::make_unique<LibraryDevice>(std::vector<AddCudaKernels>{AddCudnnKernels});
  }

  const LibraryDevice& device() const { return *device_; }
  int plans_made() const { return cudnn_->plans_made(); }

  void ExpectRight(const Kernel& kernel, const CheckedProblem& problem) const {
    const Verdict verdict = VerifyOn(*device(), kernel, problem).value();
    EXPECT_TRUE(verdict.passed()) << kernel.info.name << " on " << FormatProblem(problem) << ": "
                                  << verdict.reason;
  }
  void ExpectRight(absl::string_view name, const std::string& line) const {
    ExpectRight(device().Named(name, ProblemOf(line)), ProblemOf(line));
  }

 private:
  std::unique_ptr<emulator::DescribedCudnn> cudnn_;
  std::unique_ptr<LibraryDevice> device_;
};

class OnDescribedGpu : public DescribedGpuTest,
                       public testing::WithParamInterface<emulator::GpuFacts> {
  void SetUp() override { Start(GetParam()); }
};

// A compile takes a second, so each GPU gets one.
class OnDescribedA100 : public DescribedGpuTest {
  void SetUp() override { Start(emulator::kA100); }
};
class OnDescribedH100 : public DescribedGpuTest {
  void SetUp() override { Start(emulator::kH100); }
};

TEST_P(OnDescribedGpu, ConvolutionsMatchTheirReference) {
  for (const char* name : {"cudnn/conv", "cudnn/conv-tf32"})
    ExpectRight(name, "conv2d f32:2x4x13x10:T f32:6x2x3x2:T stride=2,3 padding=2,1 groups=2");
  ExpectRight("cudnn/conv", "conv2d f16:1x2x17x15:o=1 f16:3x2x5x5 stride=2 dilation=1,3 padding=4");
  ExpectRight("cudnn/conv", "conv2d bf16:2x8x7x9 bf16:16x8x1x1");
  device().ExpectRunsIntoOddOutput("cudnn/conv", ProblemOf("conv2d f16:1x8x6x6 f16:8x8x3x3"));
}

TEST_P(OnDescribedGpu, EachFoundEngineIsSetUpAgainFromItsName) {
  const CheckedProblem problem = ProblemOf("conv2d f16:1x8x6x6 f16:8x8x3x3 padding=1");
  const std::vector<Kernel> found =
      FindKernels(device().Named("cudnn/conv", problem), problem).value();
  EXPECT_GE(found.size(), 2);
  for (const Kernel& kernel : found) {
    // NOLINTNEXTLINE(*-optional-access)
    ExpectRight(ResolveKernel(device()->registry(), kernel.info.id, kernel.info.name).value(),
                problem);
  }
}

TEST_F(OnDescribedH100, AttentionIsFusedAndCompiledOnce) {
  const std::string line =
      "attention bf16:1x4x19x16:T bf16:1x2x23x16 bf16:1x2x23x16 causal=true scale=0.7";
  ExpectRight("cudnn/attention", line);
  const int made = plans_made();
  ExpectRight("cudnn/attention", line);
  EXPECT_EQ(plans_made(), made);
}

TEST_F(OnDescribedA100, AFoundAttentionEngineDecodes) {
  const CheckedProblem problem = ProblemOf("attention f16:2x6x1x16 f16:2x2x53x16 f16:2x2x53x24");
  ExpectRight(FindKernels(device().Named("cudnn/attention", problem), problem)->at(0), problem);
}

TEST_F(OnDescribedH100, CausalAttentionWithOneQueryIsDeclined) {
  for (const char* line : {"attention f16:2x6x1x16 f16:2x2x53x16 f16:2x2x53x16 causal=true",
                           "attention bf16:1x2x1x16 bf16:1x2x8x16 bf16:1x2x8x16 causal=true"}) {
    const CheckedProblem problem = ProblemOf(line);
    const Kernel& kernel = device().Named("cudnn/attention", problem);
    EXPECT_ERROR(kernel.prepare(problem), kUnimplemented, "one query");
    EXPECT_ERROR(kernel.finder.find(problem), kUnimplemented, "one query");
    EXPECT_ERROR(kernel.finder.prepare(problem, "e1"), kUnimplemented, "one query");
  }
}

TEST_F(OnDescribedH100, WhatCudnnCannotTakeIsDeclinedOrOutsideTheLimits) {
  const auto bind = [&](absl::string_view name, const std::string& line) {
    const CheckedProblem problem = ProblemOf(line);
    return BoundKernel::Bind(*device(), device().Named(name, problem), problem);
  };
  EXPECT_ERROR(bind("cudnn/conv", "conv2d f32:1x0x4x4 f32:3x0x3x3"), kUnimplemented, "empty");
  EXPECT_INVALID(bind("cudnn/conv", "conv2d f16:2x1x32768x32768 f16:1x1x1x1"),
                 "elements = 2147483648 is above");
  EXPECT_INVALID(bind("cudnn/attention", "attention f16:1x1x4x12 f16:1x1x4x12 f16:1x1x4x12"),
                 "depth_alignment = 4 is below 8");
  EXPECT_ERROR(bind("cudnn/attention", "attention f16:1x1x4x8 f16:1x1x4x8 f16:1x1x4x8 scale=-1"),
               kUnimplemented, "scale = -1");
  const CheckedProblem problem = ProblemOf("conv2d f32:1x1x4x4 f32:1x1x3x3");
  EXPECT_ERROR(device().Named("cudnn/conv", problem).finder.prepare(problem, "e9999"),
               kUnimplemented, "e9999 does not take");
}

INSTANTIATE_TEST_SUITE_P(Cudnn, OnDescribedGpu, testing::Values(emulator::kA100, emulator::kH100),
                         testing::PrintToStringParamName());

TEST(CudnnEngine, HasOneSpelling) {
  const CudnnEngine engine{34, {{2, 4}, {11, -1}}};
  EXPECT_EQ(engine.Word(), "e34k2v4k11v-1");
  EXPECT_EQ(CudnnEngine::Parse(engine.Word()).value(), engine);
  for (const char* word : {"", "e", "e034", "e-1", "k2v4", "e1k2", "e1k11v1k2v4", "e1k2v1k2v1",
                           "e1k99v1", "e1 ", "e99999999999999999999"}) {
    EXPECT_INVALID(CudnnEngine::Parse(word), "is not a") << word;
  }
}

}  // namespace
}  // namespace kjudge
