#include "kernels/core/ops/reduction.h"
#include "kernels/reference/ops.h"

namespace kjudge {
namespace {

using ReductionTerm = std::function<Wide(int64_t)>;

ReferenceRow Reduction(absl::string_view op, ExactValue (*fold)(int64_t, const ReductionTerm&)) {
  return {op, [fold](const CheckedProblem& problem, const ElementReaders& in) -> Reference {
            return [fold, x = in[0], s = ReductionShapeOf(problem)](int64_t index) {
              const int64_t start = OffsetOf(index, s.kept, s.kept_strides);
              return fold(ElementCount(s.reduced), [&](int64_t i) {
                return x[start + OffsetOf(i, s.reduced, s.reduced_strides)];
              });
            };
          }};
}

ExactValue MeanOfTerms(int64_t count, const ReductionTerm& term) {
  const ExactValue sum = SumOfTerms(count, term);
  return {sum.value / static_cast<Wide>(count), sum.typical / static_cast<Wide>(count)};
}

template <typename Beats>
ExactValue ExtremeTerm(int64_t count, const ReductionTerm& term) {
  Wide best = term(0);
  for (int64_t i = 1; i < count; ++i) {
    if (const Wide value = term(i); Beats()(value, best) || std::isnan(value)) best = value;
  }
  return {best};
}

}  // namespace

std::vector<ReferenceRow> ReductionReferences() {
  return {Reduction("sum", SumOfTerms<ReductionTerm>),
          Reduction("mean", MeanOfTerms),
          Reduction("max", ExtremeTerm<std::greater<>>),
          Reduction("min", ExtremeTerm<std::less<>>),
          Reduction("reduce_sum_to", SumOfTerms<ReductionTerm>),
          Reduction("reduce_max_to", ExtremeTerm<std::greater<>>)};
}

}  // namespace kjudge
