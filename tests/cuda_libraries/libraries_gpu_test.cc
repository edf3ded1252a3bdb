// These need an NVIDIA GPU. Edge shapes are small and odd, so they miss the libraries' fast paths.

#include "kernels/base/host.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/runtime/found_kernels.h"
#include "tests/conformance/conform.h"
#include "tests/support/matchers.h"

namespace kjudge {
namespace {

#ifdef KJUDGE_HAS_CUDNN
constexpr bool kHasCudnn = true;
#else
constexpr bool kHasCudnn = false;
#endif

bool GpuIsRequired() { return Environment("KJUDGE_REQUIRE_GPU") == "1"; }

class CudaLibraryConformance : public testing::Test {
 protected:
  void SetUp() override {
    absl::StatusOr<std::unique_ptr<Device>> opened = CudaBackend().open(0);
    if (absl::IsNotFound(opened.status()) && !GpuIsRequired())
      GTEST_SKIP() << opened.status().message();
    ASSERT_OK(opened);
    device_ = *std::move(opened);
  }

  Kernels KernelsOf(absl::string_view source, const CheckedProblem& problem) const {
    Kernels kernels = BySignature(*device_).at({problem.op(), problem.dtypes()});
    std::erase_if(kernels, [&](const Kernel* k) { return k->info.id.kernel_source != source; });
    return kernels;
  }

  // None may decline, and each finder must offer something.
  void ExpectAllRun(absl::string_view source, const std::vector<std::string>& lines) const {
    for (const std::string& line : lines) {
      const CheckedProblem problem = ProblemOf(line);
      const Kernels kernels = KernelsOf(source, problem);
      if (kernels.empty() && GpuIsRequired() && (source != "cudnn" || kHasCudnn))
        FAIL() << "KJUDGE_REQUIRE_GPU=1, but " << source << " was built in and did not load";
      if (kernels.empty()) GTEST_SKIP() << "there are no " << source << " kernels";
      EXPECT_EQ(ExpectConform(*device_, kernels, problem, 1), std::ssize(kernels)) << line;
      for (const Kernel* kernel : kernels) {
        if (!kernel->finder.find) continue;
        EXPECT_FALSE(FindKernels(*kernel, problem).value_or(std::vector<Kernel>()).empty())
            << kernel->info.name << " found nothing for " << line;
      }
    }
  }

 private:
  std::unique_ptr<Device> device_;
};

TEST_F(CudaLibraryConformance, Products) {
  ExpectAllRun(
      "cublas",
      {"matmul f32:512x768 f32:768x1024", "matmul f16:768x512:T f16:512x768",
       "matmul bf16:8x2048 bf16:2048x2048:T", "matmul bf16:64x32768 bf16:32768x64",
       "matmul bf16:48x128x64 bf16:48x64x128:T", "matmul f16:70000x2x8 f16:70000x8x8",
       "matmul f32:32x4096 bf16:4096x4224:T", "linear bf16:512x768 bf16:768x1024:T bf16:1024",
       "linear f16:16x16384 f16:16384x64:T f16:64", "linear f32:512x768 f32:768x1024 f32:1024",
       "linear f16:4160x64 f16:64x4096 f16:4096 act=gelu"});
}

TEST_F(CudaLibraryConformance, Convolutions) {
  ExpectAllRun("cudnn", {"conv2d f32:8x64x28x28 f32:64x64x3x3 padding=1",
                         "conv2d f16:8x3x112x112 f16:64x3x7x7 stride=2 padding=3",
                         "conv2d bf16:8x256x14x14 bf16:64x256x1x1",
                         "conv2d f16:8x32x28x28 f16:32x1x3x3 padding=1 groups=32"});
}

TEST_F(CudaLibraryConformance, Attention) {
  ExpectAllRun("cudnn", {"attention bf16:2x8x512x128 bf16:2x2x512x128 bf16:2x2x512x128 causal=true",
                         "attention f16:4x12x197x64 f16:4x12x197x64 f16:4x12x197x64",
                         "attention bf16:8x32x1x64 bf16:8x4x512x64 bf16:8x4x512x64"});
}

}  // namespace
}  // namespace kjudge
