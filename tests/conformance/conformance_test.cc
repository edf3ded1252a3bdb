// Walks the registry, so that a new kernel is tested without a new test.

#include <cmath>
#include <cstring>
#include <map>

#include "kernels/core/catalogue.h"
#include "kernels/core/hash.h"
#include "kernels/core/op.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/judge/edge_check.h"
#include "tests/conformance/instruction_sets.h"
#include "tests/conformance/random_problems.h"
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

using Kernels = std::vector<const Kernel*>;

// The kernels of each op and dtypes, which share one reference for each problem.
std::map<std::pair<std::string, DTypes>, Kernels> BySignature(const Device& device) {
  std::map<std::pair<std::string, DTypes>, Kernels> groups;
  for (const Kernel& kernel : device.registry().kernels())
    groups[{kernel.info.id.op, kernel.info.id.dtypes}].push_back(&kernel);
  return groups;
}

// Copies of the inputs that end where an inaccessible page begins, so that reading past one faults.
struct FencedInputs {
  FencedInputs(const CheckedProblem& problem, std::span<const void* const> inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const int64_t bytes = BufferBytes(problem.inputs()[i]);
      const Mapping& pages =
          memory.emplace_back(Mapping::Anonymous(RoundUp(bytes, Mapping::PageBytes())).value());
      buffers.push_back(std::memcpy(pages.data() + pages.size() - bytes, inputs[i], bytes));
    }
  }

  std::vector<Mapping> memory;
  std::vector<const void*> buffers;
};

// Holds each kernel that admits the problem to its error bound, and to its bit stability.
void ExpectConform(const Device& device, const Kernels& kernels, const CheckedProblem& problem,
                   uint64_t seed) {
  Scratch scratch = Scratch::For(problem, seed).value();
  const std::span<std::byte> output = scratch.output();
  const FencedInputs fenced(problem, scratch.inputs());
  for (const Kernel* kernel : kernels) {
    if (!WithinLimits(kernel->info, problem)) continue;
    SCOPED_TRACE(kernel->info.name + " on " + FormatProblem(problem));
    absl::StatusOr<BoundKernel> bound = BoundKernel::Bind(device, *kernel, problem);
    ASSERT_OK(bound);
    const Verdict verdict = scratch.Verify(*bound, kernel->info.error_bound).value();
    EXPECT_TRUE(verdict.passed()) << verdict.reason;
    const uint64_t first = StableHash(output.data(), output.size(), 0);
    // Threads take their tasks in another order each time.
    for (int run = 0; kernel->info.bit_stable && run < (kernel->info.threads > 1 ? 3 : 1); ++run) {
      ASSERT_OK(bound->Run(scratch.inputs(), output.data()));
      EXPECT_EQ(StableHash(output.data(), output.size(), 0), first) << "it is declared bit-stable";
    }
    ASSERT_OK(bound->Run(fenced.buffers, output.data()));
  }
}

// Puts one special value at a time into the first float input, and compares every output.
void ExpectSpecialValuesConform(const Device& device, const Kernels& kernels,
                                const CheckedProblem& problem) {
  const size_t input = problem.op() == "where" ? 1 : 0;
  const Operand& x = problem.inputs()[input];
  if (!IsFloat(x.dtype) || ElementCount(x.shape) == 0 ||
      ElementCount(problem.output().shape) > 1000 || problem.inference().flops > 2e5)
    return;
  constexpr Wide kInfinity = std::numeric_limits<Wide>::infinity();
  const Scratch scratch = Scratch::For(problem, 1).value();
  for (const Wide special :
       {std::numeric_limits<Wide>::quiet_NaN(), kInfinity, -kInfinity, 200.0L, -200.0L, -0.0L}) {
    StoreElement(x.dtype, const_cast<void*>(scratch.inputs()[input]), x.offset, special);
    const Expectation expectation = Expectation::Compute(problem, scratch.inputs(), 1).value();
    for (const Kernel* kernel : kernels) {
      ASSERT_OK(BoundKernel::Bind(device, *kernel, problem)
                    ->Run(scratch.inputs(), scratch.output().data()));
      const Discrepancy found = expectation.Compare(scratch.output().data());
      EXPECT_LE(found.error, kernel->info.error_bound)
          << kernel->info.name << " on " << FormatProblem(problem) << " with "
          << static_cast<double>(special) << ": " << found.worst;
    }
  }
}

// Each edge problem, with the kernels whose edge it is.
std::map<std::string, Kernels> EdgesOf(const Kernels& kernels) {
  std::map<std::string, Kernels> edges;
  for (const Kernel* kernel : kernels) {
    const std::vector<CheckedProblem> problems = EdgeProblemsFor(kernel->info);
    EXPECT_FALSE(problems.empty()) << kernel->info.name << " has no edge shape within its limits";
    for (const CheckedProblem& problem : problems) edges[FormatProblem(problem)].push_back(kernel);
  }
  return edges;
}

int RandomViewsOf(const CheckedProblem& problem) {
  if (problem.TrafficBytes() >= 1 << 20) return 0;
  const OpClass op_class = problem.definition().op_class;
  return op_class == OpClass::kElementwise || op_class == OpClass::kMove ? 1 : 4;
}

TEST_P(Conformance, EveryKernelMatchesItsReference) {
  const std::unique_ptr<Device> device = MakeCpuDevice();
  EXPECT_STRCASEEQ(device->device_class().architecture.c_str(), hwy::TargetName(GetParam()));
  std::mt19937_64 random(1);
  for (const auto& [signature, all] : BySignature(*device)) {
    for (const auto& [line, kernels] : EdgesOf(all)) {
      const CheckedProblem edge = ProblemOf(line);
      ExpectConform(*device, kernels, edge, random());
      ExpectSpecialValuesConform(*device, kernels, edge);
      for (int views = RandomViewsOf(edge); views > 0; --views)
        ExpectConform(*device, kernels, WithRandomViews(edge, random), random());
    }
  }
}

// Edge shapes are small, so these reach the blocks, bands and tasks that larger problems are cut
// into.
TEST_P(Conformance, SeededShapesMatchTheirReference) {
  const std::unique_ptr<Device> device = MakeCpuDevice();
  const auto kernels = BySignature(*device);
  std::mt19937_64 random(GetParam());
  const char* wanted = std::getenv("KJUDGE_CONFORMANCE_PROBLEMS");
  for (int left = wanted != nullptr ? std::stoi(wanted) : 200; left > 0; --left) {
    CheckedProblem problem = RandomProblem(random);
    if (left % 2 == 0) problem = WithRandomViews(problem, random);
    ExpectConform(*device, kernels.at({problem.op(), problem.dtypes()}), problem, random());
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

// Libraries have code of their own for each remainder of their tiles, and some of it reads too far.
TEST(SmallProducts, EveryRemainderStaysInsideItsOperands) {
  const std::unique_ptr<Device> device = MakeCpuDevice();
  const Kernels kernels = BySignature(*device).at({"matmul", DTypes(3, DType::kF32)});
  for (int m = 1; m <= 17; ++m) {
    for (const int n : {1, 2, 3, 6, 18, 101}) {
      for (int layouts = 0; layouts < 4; ++layouts) {
        const std::string line = absl::StrCat("matmul f32:", m, "x13", layouts % 2 == 1 ? ":T" : "",
                                              " f32:13x", n, layouts >= 2 ? ":T" : "");
        ExpectConform(*device, kernels, ProblemOf(line), 1);
      }
    }
  }
}

// A false alarm would quarantine a good kernel for every problem.
TEST(JudgeTolerance, AwkwardProblemsRaiseNoFalseAlarm) {
  const std::unique_ptr<Device> device = MakeCpuDevice();
  const auto kernels = BySignature(*device);
  for (const char* line :
       {"matmul f32:3000000 f32:3000000",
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
        "sum f64:9000000:s=0",
        "sum f64:900000x2:s=0,1 axes=0",
        "mean bf16:900000x2 axes=0",
        "softmax f64:1x3000000:s=0,0",
        "layer_norm f64:200000x2 f64:2 f64:2 eps=0",
        "rms_norm f32:900000x1 f32:1 eps=0",
        "rms_norm f16:1x3000000:s=0,0 f16:3000000",
        "rms_norm f32:9x9 f32:9 eps=1e300",
        "matmul f64:3000000 f64:3000000",
        "matmul f16:1x400000:s=0,0 f16:400000x1:s=0,0",
        "linear f32:1 f32:1x1 f32:1 act=gelu",
        "linear bf16:2x40000 bf16:40000x1 bf16:1 act=silu",
        "attention f32:1x1x1x2 f32:1x1x300000x2 f32:1x1x300000x1",
        "attention f32:1x1x1x2 f32:1x1x300000x2:s=0,0,0,1 f32:1x1x300000x1:s=0,0,0,1",
        "attention f32:1x1x3x1024 f32:1x1x3x1024 f32:1x1x3x1 scale=1",
        "attention f32:1x1x4x1024:s=0,0,1,0 f32:1x1x3x1024:s=0,0,1,0 f32:1x1x3x1 scale=1",
        "attention f32:1x1x64x64 f32:1x1x64x64 f32:1x1x64x64 scale=1000",
        "attention f16:1x1x8x8 f16:1x1x8x8 f16:1x1x8x8 scale=-1e30",
        "attention f32:1x1x1x1 f32:1x1x2x1 f32:1x1x2x1 scale=40",
        "conv2d f32:1x14000x3x3 f32:2x14000x3x3",
        "conv2d f32:1x14000x3x3:s=0,0,0,0 f32:2x14000x3x3:s=0,0,0,0",
        "conv2d f64:1x1x1x131072 f64:7x1x1x1",
        "conv2d bf16:1x1x300x300 bf16:7x1x300x300",
        "pow f16:3000000 f16:3000000",
        "pow f32:scalar f32:scalar",
        "layer_norm f64:8x8192:s=1,0 f64:8192 f64:8192",
        "layer_norm f64:8x8191:s=1,0 f64:8191 f64:8191 eps=0",
        "layer_norm f32:8x8191:s=1,0 f32:8191 f32:8191 eps=0",
        "rms_norm f64:1x2000000:s=1,0 f64:2000000",
        "conv2d f32:1x16384x4x4:s=0,0,4,1 f32:8x16384x1x1:s=1,0,1,1",
        "attention f32:1x1x64x1024:s=0,0,1,0 f32:1x1x32x1024:s=0,0,1,0 f32:1x1x32x1024",
        "attention f64:1x1x1x16384 f64:1x1x50x16384 f64:1x1x50x16384",
        "div f16:3000000 f16:3000000",
        "recip f16:3000000",
        "log f32:scalar",
        "gelu f32:scalar",
        "gelu f64:scalar",
        "gelu_tanh f64:scalar",
        "gelu_tanh f32:scalar",
        "cast i32:3000000 to=f16",
        "cast i64:scalar to=f16",
        "gelu_tanh f16:scalar"}) {
    const CheckedProblem problem = ProblemOf(line);
    for (uint64_t seed = problem.inference().flops < 1e5 && problem.TrafficBytes() < 1e5 ? 100 : 1;
         seed > 0; --seed)
      ExpectConform(*device, kernels.at({problem.op(), problem.dtypes()}), problem, seed);
  }
}

TEST(CpuRegistry, IsAValidCatalogueWithAKernelForEveryOp) {
  const std::unique_ptr<Device> device = MakeCpuDevice();
  const absl::StatusOr<Catalogue> catalogue =
      Catalogue::From(device->device_class(), device->Calibrate(), device->DescribeKernels());
  ASSERT_OK(catalogue);
  EXPECT_TRUE(catalogue->rates().calibrated());
  EXPECT_EQ(BuiltInOps().size(), 52);
  for (const OpDefinition& op : BuiltInOps()) {
    const std::span<const KernelInfo> kernels = catalogue->KernelsFor(op.name);
    for (const DType dtype : {DType::kF64, DType::kF32, DType::kF16, DType::kBF16}) {
      EXPECT_TRUE(std::ranges::any_of(kernels,
                                      [&](const KernelInfo& kernel) {
                                        return kernel.id.dtypes[op.arity - 1] == dtype &&
                                               !kernel.reduced_precision;
                                      }))
          << op.name << " " << NameOf(dtype);
    }
  }
}

}  // namespace
}  // namespace kjudge
