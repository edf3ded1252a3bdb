#include "kernels/judge/first_run.h"

#include <algorithm>
#include <cmath>

#include "kernels/base/hash.h"
#include "kernels/judge/workbench.h"
#include "kernels/reference/ops.h"

namespace kjudge {
namespace {

// The reference's slowest ops take about this long for each flop of a budget.
constexpr double kReferenceNsPerFlop = 25;

// Bounds are declared for such values. On others, a right kernel may overflow or cancel.
bool AreOrdinary(const CheckedProblem& problem, std::span<const void* const> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Operand& input = problem.inputs()[i];
    if (!IsFloat(input.dtype)) continue;
    for (int64_t at = 0, count = ElementCount(input.shape); at < count; ++at) {
      const int64_t offset = input.offset + OffsetOf(at, input.shape, input.strides);
      const Wide size = std::abs(LoadElement(input.dtype, inputs[i], offset));
      if (std::isnan(size) || size > 1e4 || (size != 0 && size < 1e-15)) return false;
    }
  }
  return true;
}

absl::StatusOr<Verdict> VerifyOutputOnScratch(const Device& device, const Kernel& kernel,
                                              const CheckedProblem& problem, int64_t index) {
  KJ_ASSIGN_OR_RETURN(Scratch scratch, Scratch::For(problem, 1));
  scratch.Include(index);
  KJ_ASSIGN_OR_RETURN(BoundKernel bound, BoundKernel::Bind(device, kernel, problem));
  KJ_ASSIGN_OR_RETURN(Workbench bench, Workbench::For(device, scratch));
  return bench.Verify(bound, kernel.info.error_bound);
}

}  // namespace

absl::StatusOr<Verdict> CheckFirstRun(const Device& device, const Kernel& kernel,
                                      const CheckedProblem& problem,
                                      std::span<const void* const> inputs, const void* output,
                                      std::chrono::nanoseconds run_time) {
  constexpr double kAllowanceNs = 1e7;
  const auto run_ns = static_cast<double>(run_time.count());
  if (Expectation::LeastBudget(problem) * kReferenceNsPerFlop > std::max(run_ns, kAllowanceNs))
    return Verdict{};
  const double budget =
      std::clamp(run_ns, kAllowanceNs / 5, kAllowanceNs / 2) / kReferenceNsPerFlop;
  const auto expectation = Expectation::Compute(problem, inputs, RandomId(), budget);
  if (!expectation.ok()) return Verdict{};  // It has no reference.
  Verdict seen = VerdictOnOutput(problem, *expectation, output, kernel.info.error_bound);
  if (seen.passed()) return seen;
  // The caller's values may be to blame. Seeded ones settle that, unless the error is plainly
  // gross.
  constexpr double kGrossError = 0.1;
  absl::StatusOr<Verdict> repeated =
      VerifyOutputOnScratch(device, kernel, problem.Canonical(), seen.wrong_output);
  if (repeated.ok() && repeated->failure == Failure::kWrong) return repeated;
  const bool is_gross = seen.error > kGrossError && std::isfinite(seen.error);
  // Large logits, or a row that is nearly constant, magnify a right kernel's rounding.
  const OpClass op_class = problem.definition().op_class;
  const bool can_cancel = op_class == OpClass::kRow || op_class == OpClass::kAttention;
  return is_gross && !can_cancel && AreOrdinary(problem, inputs) ? seen : Verdict{};
}

}  // namespace kjudge
