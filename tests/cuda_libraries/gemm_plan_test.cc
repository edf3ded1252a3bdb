#include "kernels/cuda/libraries/gemm_plan.h"

#include "kernels/cuda/kernel_lists.h"
#include "kernels/cuda/libraries/cublas_common.h"
#include "kernels/cuda/libraries/gemm_launch.h"
#include "kernels/cuda/libraries/lt_product.h"
#include "tests/cuda_libraries/emulated_cublas.h"
#include "tests/cuda_libraries/library_device.h"
#include "tests/support/random_views.h"

namespace kjudge {
namespace {

// cuBLASLt's kernels, with limits so low that small problems are cut as huge ones are.
void AddCramped(const CudaContext& context, Registry& registry) {
  for (const CublasVariant& variant : CublasVariants()) {
    if (variant.precision != Precision::kFull) continue;
    KernelInfo info = CublasKernelInfo(1, "cramped", variant);
    for (LayoutLimit& limit : info.layout_limits) limit.align_bytes = kLibraryAlignment;
    const auto routine = [&context](const GemmCall& call) -> absl::StatusOr<GemmRoutine> {
      const CudaContext::Guard guard(context);
      KJ_ASSIGN_OR_RETURN(const auto offered, LtProduct{call}.Algorithms(nullptr));
      return [&context, call, algorithm = offered[0]](const GemmOperands& at) {
        const CudaContext::Guard current(context);
        const auto workspace = context.TakeWorkspace(algorithm.workspace_bytes, at.stream);
        return LtProduct{call}.Multiply(nullptr, algorithm, at, workspace->data());
      };
    };
    registry.Add({info, [&context, routine](const CheckedProblem& problem) {
                    const GemmLimits limits{.staging = 200, .most_columns = 8, .most_batch = 3};
                    return PrepareGemmLaunch(context, problem, PlanGemm(problem, limits).value(),
                                             routine);
                  }});
  }
}

TEST(GemmPlan, PiecesOfAnyViewAddUpToTheProduct) {
  const emulator::Cublas cublas;
  const LibraryDevice device({AddCramped});
  const std::vector<Kernel>& kernels = device->registry().kernels();
  std::mt19937_64 random(1);
  const auto size = [&] { return RandomIn(random, 1, 5) * (RandomIn(random, 0, 1) == 0 ? 1 : 8); };
  const auto batch = [&](int64_t extent) { return RandomIn(random, 0, 2) == 0 ? 1 : extent; };
  constexpr int kProblems = 240;
  for (int i = 0; i < kProblems; ++i) {
    const Kernel& kernel = kernels[i % kernels.size()];
    const DTypes& dtypes = kernel.info.id.dtypes;
    const int64_t k = size();
    const int64_t n = size();
    Problem problem{kernel.info.id.op,
                    {RandomView(random, dtypes[0], {batch(2), batch(4), size(), k}),
                     RandomView(random, dtypes[1], {batch(2), batch(4), k, n})}};
    if (dtypes.size() > 3) problem.inputs.push_back(RandomView(random, dtypes[2], {n}));
    ASSERT_EQ(ExpectConform(*device, {&kernel}, CheckedProblem::From(problem).value(), i), 1);
  }
  EXPECT_GT(cublas.calls.size(), 10 * kProblems);
}

// The outputs that the plan writes, and where its last call starts.
std::pair<int64_t, GemmPart::Offsets> ReachOf(const std::string& line) {
  const GemmPlan plan = PlanGemm(ProblemOf(line), {}).value();
  EXPECT_LE(plan.staging_bytes, 64 << 20);
  int64_t outputs = 0;
  for (const GemmPart& part : plan.parts)
    outputs += part.repeats.size() * part.call.batch * part.call.rows * part.call.columns;
  return {outputs, plan.parts.back().OffsetsAt(plan.parts.back().repeats.size() - 1)};
}

TEST(GemmPlan, RowsAndBatchesPassTwoToThe31) {
  using Reach = std::pair<int64_t, GemmPart::Offsets>;
  constexpr int64_t kFourGiga = int64_t{1} << 32;
  EXPECT_EQ(ReachOf("matmul f16:4294967301x8 f16:8x16"),
            Reach((kFourGiga + 5) * 16, {0, kFourGiga * 8, kFourGiga * 16}));
  constexpr int64_t kWhole = int64_t{65'472} * 65'600;  // Batches are cut at multiples of 64.
  EXPECT_EQ(ReachOf("matmul f16:4294967301x2x3 f16:4294967301x3x4"),
            Reach((kFourGiga + 5) * 8, {kWhole * 12, kWhole * 6, kWhole * 8}));
}

TEST(GemmPlan, StagingStaysWithinItsDeclaredWorkspace) {
  constexpr int64_t kSide = 65'536;
  EXPECT_EQ(
      ReachOf("linear bf16:65536x64 bf16:64x65536 bf16:65536 act=gelu"),
      std::pair(kSide * kSide, GemmPart::Offsets{0, (kSide - 256) * 64, (kSide - 256) * kSide}));
  EXPECT_EQ(ReachOf("matmul f32:8x65536 bf16:65536x65536:T"),
            std::pair(8 * kSide, GemmPart::Offsets{(kSide - 256) * kSide, 0, kSide - 256}));
}

TEST(GemmPlan, WhatNoCallCanTakeIsRefusedWithItsSize) {
  EXPECT_ERROR(PlanGemm(ProblemOf("matmul f16:2x8:s=2147483648,1 f16:8x8"), {}), kUnimplemented,
               "2147483648");
  EXPECT_ERROR(PlanGemm(ProblemOf("matmul f32:1x16777217 f16:16777217x2"), {}), kUnimplemented,
               "16777217 does not fit");
  std::string reason;
  EXPECT_FALSE(WithinLimits(CublasKernelInfo(1, "gemm", CublasVariants()[0]),
                            ProblemOf("matmul f32:1x2147483648 f32:2147483648x1"), &reason));
  EXPECT_EQ(reason, "k = 2147483648 is above 2147483647");
}

}  // namespace
}  // namespace kjudge
