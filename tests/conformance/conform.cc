#include "tests/conformance/conform.h"

#include <cstring>
#include <set>

#include "absl/strings/match.h"
#include "kernels/base/hash.h"
#include "kernels/core/op.h"
#include "kernels/judge/edge_check.h"
#include "kernels/judge/workbench.h"
#include "kernels/runtime/found_kernels.h"
#include "tests/conformance/random_problems.h"
#include "tests/support/matchers.h"
#include "tests/support/random_views.h"

namespace kjudge {
namespace {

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

bool MayDecline(const Device& device, const KernelInfo& kernel) {
  return device.has_own_memory() && Classify(kernel.id) == ImplClass::kVendor;
}

// Nothing if it fails the test, or declines as it may.
std::optional<BoundKernel> BindOrDecline(const Device& device, const Kernel& kernel,
                                         const CheckedProblem& problem) {
  absl::StatusOr<BoundKernel> bound = BoundKernel::Bind(device, kernel, problem);
  if (bound.ok()) return *std::move(bound);
  EXPECT_TRUE(absl::IsUnimplemented(bound.status()) && MayDecline(device, kernel.info))
      << kernel.info.name << " on " << FormatProblem(problem) << ": " << bound.status();
  return std::nullopt;
}

// One problem's operands, and the checks that are made on them.
class Trial {
 public:
  Trial(const Device& device, const CheckedProblem& problem, uint64_t seed)
      : device_(device),
        problem_(problem),
        scratch_(Scratch::For(problem, seed).value()),
        bench_(Workbench::For(device, scratch_).value()) {
    if (!device.has_own_memory()) fenced_.emplace(problem, scratch_.inputs());
  }

  // Returns those that ran.
  Kernels ExpectConform(const Kernels& kernels) {
    Kernels ran;
    for (const Kernel* kernel : kernels) {
      if (!WithinLimits(kernel->info, problem_)) continue;
      if (Try(*kernel) == Attempt::kRan) ran.push_back(kernel);
      ExpectFoundConform(*kernel);
    }
    return ran;
  }

  // Puts one special value at a time into the first float input, and compares every output.
  void ExpectSpecialValuesConform(const Kernels& kernels) {
    const size_t input = problem_.op() == "where" ? 1 : 0;
    const Operand& x = problem_.inputs()[input];
    if (!IsFloat(x.dtype) || ElementCount(x.shape) == 0 ||
        ElementCount(problem_.output().shape) > 1000 || problem_.inference().flops > 2e5)
      return;
    constexpr Wide kInfinity = std::numeric_limits<Wide>::infinity();
    for (const Wide special :
         {std::numeric_limits<Wide>::quiet_NaN(), kInfinity, -kInfinity, 200.0L, -200.0L, -0.0L}) {
      StoreElement(x.dtype, const_cast<void*>(scratch_.inputs()[input]), x.offset, special);
      ASSERT_OK(bench_.Send());
      const Expectation expectation = Expectation::Compute(problem_, scratch_.inputs(), 1).value();
      for (const Kernel* kernel : kernels) {
        std::optional<BoundKernel> bound = BindOrDecline(device_, *kernel, problem_);
        if (!bound) continue;
        ASSERT_OK(RunAndFetch(*bound));
        const Discrepancy found = expectation.Compare(scratch_.output().data());
        EXPECT_LE(found.error, kernel->info.error_bound)
            << kernel->info.name << " on " << FormatProblem(problem_) << " with "
            << static_cast<double>(special) << ": " << found.worst;
      }
    }
  }

 private:
  enum class Attempt : uint8_t { kNotBound, kDeclinedAtLaunch, kRan };

  void ExpectFoundConform(const Kernel& listed) {
    const absl::StatusOr<std::vector<Kernel>> found = FindKernels(listed, problem_);
    EXPECT_TRUE(found.ok() || absl::IsUnimplemented(found.status())) << found.status();
    std::set<Attempt> attempts;
    for (const Kernel& kernel : found.value_or(std::vector<Kernel>())) attempts.insert(Try(kernel));
    EXPECT_TRUE(attempts.contains(Attempt::kRan) || !attempts.contains(Attempt::kDeclinedAtLaunch))
        << "every kernel that " << listed.info.name << " found declined "
        << FormatProblem(problem_);
  }

  Attempt Try(const Kernel& kernel) {
    std::optional<BoundKernel> bound = BindOrDecline(device_, kernel, problem_);
    if (!bound) return Attempt::kNotBound;
    const KernelInfo& info = kernel.info;
    const absl::StatusOr<Verdict> verdict = bench_.Verify(*bound, info.error_bound);
    const bool found = absl::StrContains(info.name, '@');
    if (verdict.ok() && verdict->declined && found && MayDecline(device_, info))
      return Attempt::kDeclinedAtLaunch;
    Check(info, *bound, verdict);
    return Attempt::kRan;
  }

  void Check(const KernelInfo& kernel, BoundKernel& bound, const absl::StatusOr<Verdict>& verdict) {
    SCOPED_TRACE(kernel.name + " on " + FormatProblem(problem_));
    ASSERT_OK(verdict);
    EXPECT_TRUE(verdict->passed()) << verdict->reason;
    const uint64_t first = HashOutput();
    // Threads take their tasks in another order each time.
    for (int run = 0; kernel.bit_stable && run < (kernel.threads > 1 ? 3 : 1); ++run) {
      ASSERT_OK(RunAndFetch(bound));
      EXPECT_EQ(HashOutput(), first) << "it is declared bit-stable";
    }
    if (fenced_) {
      ASSERT_OK(bound.Run(fenced_->buffers, bench_.output()));
    }
  }

  absl::Status RunAndFetch(BoundKernel& bound) {
    KJ_RETURN_IF_ERROR(bound.Run(bench_.inputs(), bench_.output()));
    return device_.has_own_memory() ? device_.Download(bench_.output(), scratch_.output())
                                    : absl::OkStatus();
  }

  uint64_t HashOutput() const {
    return StableHash(scratch_.output().data(), scratch_.output().size(), 0);
  }

  const Device& device_;
  CheckedProblem problem_;
  Scratch scratch_;
  Workbench bench_;
  std::optional<FencedInputs> fenced_;
};

int RandomViewsOf(const CheckedProblem& problem) {
  if (problem.TrafficBytes() >= 1 << 20) return 0;
  const OpClass op_class = problem.definition().op_class;
  return op_class == OpClass::kElementwise || op_class == OpClass::kMove ? 1 : 4;
}

}  // namespace

CheckedProblem WithRandomViews(const CheckedProblem& problem, std::mt19937_64& random) {
  std::vector<Operand> views;
  views.reserve(problem.inputs().size());
  for (const Operand& input : problem.inputs())
    views.push_back(RandomView(random, input.dtype, input.shape));
  return problem.WithInputs(std::move(views));
}

std::map<std::pair<std::string, DTypes>, Kernels> BySignature(const Device& device) {
  std::map<std::pair<std::string, DTypes>, Kernels> groups;
  for (const Kernel& kernel : device.registry().kernels())
    groups[{kernel.info.id.op, kernel.info.id.dtypes}].push_back(&kernel);
  return groups;
}

std::map<std::string, Kernels> EdgesOf(const Kernels& kernels) {
  std::map<std::string, Kernels> edges;
  for (const Kernel* kernel : kernels) {
    const std::vector<CheckedProblem> problems = EdgeProblemsFor(kernel->info);
    EXPECT_FALSE(problems.empty()) << kernel->info.name << " has no edge shape within its limits";
    for (const CheckedProblem& problem : problems) edges[FormatProblem(problem)].push_back(kernel);
  }
  return edges;
}

int ExpectConform(const Device& device, const Kernels& kernels, const CheckedProblem& problem,
                  uint64_t seed) {
  return static_cast<int>(Trial(device, problem, seed).ExpectConform(kernels).size());
}

void ExpectEdgesConform(const Device& device,
                        const std::function<bool(const OpDefinition&)>& wanted) {
  std::mt19937_64 random(1);
  for (const auto& [signature, all] : BySignature(device)) {
    if (wanted && !wanted(*FindOp(signature.first).value())) continue;
    std::set<const Kernel*> never_run(all.begin(), all.end());
    for (const auto& [line, kernels] : EdgesOf(all)) {
      const CheckedProblem edge = ProblemOf(line);
      for (const Kernel* ran : Trial(device, edge, random()).ExpectConform(kernels))
        never_run.erase(ran);
      Trial(device, edge, 1).ExpectSpecialValuesConform(kernels);
      for (int views = RandomViewsOf(edge); views > 0; --views)
        ExpectConform(device, kernels, WithRandomViews(edge, random), random());
    }
    for (const Kernel* kernel : never_run)
      ADD_FAILURE() << kernel->info.name << " declined every edge shape of " << signature.first;
  }
}

void ExpectSeededProblemsConform(const Device& device, const SeededProblems& problems) {
  const auto kernels = BySignature(device);
  std::mt19937_64 random(problems.seed);
  const char* wanted = std::getenv("KJUDGE_CONFORMANCE_PROBLEMS");
  for (int left = wanted != nullptr ? std::stoi(wanted) : problems.count; left > 0;) {
    CheckedProblem problem = RandomProblem(random, problems.most_flops, problems.most_bytes,
                                           device.device_class().backend == "cpu");
    const auto of_signature = kernels.find({problem.op(), problem.dtypes()});
    if (of_signature == kernels.end()) continue;
    if (left-- % 2 == 0) problem = WithRandomViews(problem, random);
    EXPECT_GT(ExpectConform(device, of_signature->second, problem, random()), 0)
        << "no kernel takes " << FormatProblem(problem);
  }
}

}  // namespace kjudge
