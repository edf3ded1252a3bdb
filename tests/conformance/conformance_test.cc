// Walks the registry, so that a new kernel is tested without a new test.

#include <hwy/targets.h>

#include <cmath>

#include "kernels/core/catalogue.h"
#include "kernels/core/op.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/judge/edge_check.h"
#include "tests/support/matchers.h"
#include "tests/support/random_views.h"

namespace kjudge {
namespace {

// The edge problem over other views of the same shapes.
CheckedProblem WithRandomViews(const CheckedProblem& problem, std::mt19937_64& random) {
  std::vector<Operand> views;
  views.reserve(problem.inputs().size());
  for (const Operand& input : problem.inputs())
    views.push_back(RandomView(random, input.dtype, input.shape));
  return problem.WithInputs(std::move(views));
}

void ExpectConforms(const Device& device, const Kernel& kernel, const CheckedProblem& problem,
                    uint64_t seed) {
  SCOPED_TRACE(kernel.info.name + " on " + FormatProblem(problem));
  Scratch scratch = Scratch::For(problem, seed).value();
  absl::StatusOr<BoundKernel> bound = BoundKernel::Bind(device, kernel, problem);
  ASSERT_OK(bound);
  const Verdict verdict = scratch.Verify(*bound, kernel.info.error_bound).value();
  EXPECT_TRUE(verdict.passed()) << verdict.reason;
  if (!kernel.info.bit_stable) return;
  const std::vector<std::byte> first(scratch.output().begin(), scratch.output().end());
  ASSERT_OK(bound->Run(scratch.inputs(), scratch.output().data()));
  EXPECT_TRUE(std::ranges::equal(first, scratch.output())) << "it is declared bit-stable";
}

// Puts one special value at a time into the first input, and compares every output.
void ExpectSpecialValuesConform(const Device& device, const Kernel& kernel,
                                const CheckedProblem& problem) {
  const Operand& x = problem.inputs()[0];
  const DType out = problem.output().dtype;
  if (!IsFloat(x.dtype) || ElementCount(x.shape) == 0 ||
      ElementCount(problem.output().shape) > 1100)
    return;
  constexpr Wide kInfinity = std::numeric_limits<Wide>::infinity();
  for (const Wide special :
       {std::numeric_limits<Wide>::quiet_NaN(), kInfinity, -kInfinity, 200.0L, -200.0L, -0.0L}) {
    SCOPED_TRACE(absl::StrCat(kernel.info.name, " on ", FormatProblem(problem), " with ",
                              static_cast<double>(special)));
    const Scratch scratch = Scratch::For(problem, 1).value();
    StoreElement(x.dtype, const_cast<void*>(scratch.inputs()[0]), x.offset, special);
    ASSERT_OK(
        BoundKernel::Bind(device, kernel, problem)->Run(scratch.inputs(), scratch.output().data()));
    const Discrepancy found =
        Expectation::Compute(problem, scratch.inputs(), 1)->Compare(scratch.output().data());
    EXPECT_LE(found.error, std::max(kernel.info.error_bound, RoundingErrorOf(out))) << found.worst;
  }
}

class Conformance : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override {
    if ((hwy::SupportedTargets() & GetParam()) == 0)
      GTEST_SKIP() << "this CPU lacks " << hwy::TargetName(GetParam());
    hwy::SetSupportedTargetsForTest(GetParam());
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

TEST_P(Conformance, EveryKernelMatchesItsReference) {
  const std::unique_ptr<Device> device = MakeCpuDevice();
  EXPECT_STRCASEEQ(device->device_class().architecture.c_str(), hwy::TargetName(GetParam()));
  std::mt19937_64 random(1);
  for (const Kernel& kernel : device->registry().kernels()) {
    const std::vector<CheckedProblem> edges = EdgeProblemsFor(kernel.info);
    EXPECT_FALSE(edges.empty()) << kernel.info.name << " has no edge shape within its limits";
    for (const CheckedProblem& edge : edges) {
      ExpectConforms(*device, kernel, edge, random());
      ExpectSpecialValuesConform(*device, kernel, edge);
      for (int views = kernel.info.id.op == "matmul" ? 16 : 3; views > 0; --views) {
        const CheckedProblem strided = WithRandomViews(edge, random);
        if (WithinLimits(kernel.info, strided)) ExpectConforms(*device, kernel, strided, random());
      }
    }
  }
}

std::vector<int64_t> CompiledTargets() {
  std::vector<int64_t> targets;
  for (int64_t rest = HWY_TARGETS; rest != 0; rest &= rest - 1) targets.push_back(rest & -rest);
  return targets;
}

INSTANTIATE_TEST_SUITE_P(InstructionSets, Conformance, testing::ValuesIn(CompiledTargets()),
                         [](const auto& target) {
                           return std::string(hwy::TargetName(target.param));
                         });

// A false alarm would quarantine a good kernel for every problem.
TEST(JudgeTolerance, AwkwardProblemsRaiseNoFalseAlarm) {
  const std::unique_ptr<Device> device = MakeCpuDevice();
  for (const char* line : {"matmul f32:3000000 f32:3000000",
                           "matmul f32:2x400000 f32:400000x3",
                           "matmul f32:2x200000:s=0,0 f32:200000x2:s=0,0",
                           "matmul f32:1x8192:s=0,0 f32:8192x129:s=0,1",
                           "matmul f32:128x8192 f32:8192x128",
                           "matmul f32:3x8192:T f32:8192x8192",
                           "sum f32:20000000",
                           "sum f16:10000x32800:s=1,0 axes=1",
                           "layer_norm bf16:2000000x3 bf16:3 bf16:3 eps=0",
                           "sum f32:9000000:s=0",
                           "sum f16:9000000:s=0",
                           "sum f16:9000000",
                           "sum f32:900000x2 axes=0",
                           "sum f32:1000:s=0",
                           "sum f32:30x40:s=0,1 axes=0",
                           "softmax f16:1x3000000",
                           "softmax f32:2x1024:s=1,0",
                           "layer_norm f32:200000x2 f32:2 f32:2 eps=0",
                           "layer_norm f32:50x1000:s=1,0 f32:1000 f32:1000",
                           "layer_norm f32:50x1000:s=1,0 f32:1000 f32:1000 eps=1e-30",
                           "layer_norm f32:900000x1 f32:1 f32:1 eps=0",
                           "layer_norm bf16:900000x2 bf16:2 bf16:2 eps=0",
                           "layer_norm f32:1x3000000 f32:3000000 f32:3000000",
                           "layer_norm f32:9x1 f32:1 f32:1 eps=1e-300",
                           "layer_norm f32:9x9 f32:9 f32:9 eps=1e300",
                           "gelu_tanh f16:scalar"}) {
    const CheckedProblem problem = ProblemOf(line);
    for (const Kernel& kernel : device->registry().kernels()) {
      if (kernel.info.id.op != problem.op() || kernel.info.id.dtypes != problem.dtypes() ||
          !WithinLimits(kernel.info, problem))
        continue;
      for (uint64_t seed = problem.inference().flops < 1e5 ? 100 : 1; seed > 0; --seed)
        ExpectConforms(*device, kernel, problem, seed);
    }
  }
}

TEST(CpuRegistry, IsAValidCatalogueWithAKernelForEveryOp) {
  const std::unique_ptr<Device> device = MakeCpuDevice();
  const absl::StatusOr<Catalogue> catalogue =
      Catalogue::From(device->device_class(), device->Calibrate(), device->DescribeKernels());
  ASSERT_OK(catalogue);
  EXPECT_TRUE(catalogue->rates().calibrated());
  for (const OpDefinition& op : BuiltInOps())
    EXPECT_FALSE(catalogue->KernelsFor(op.name).empty()) << op.name;
}

}  // namespace
}  // namespace kjudge
