#include "kernels/core/ops/rows.h"

#include <limits>

#include "kernels/reference/ops.h"

namespace kjudge {
namespace {

// `summarise(x, width)` runs once for each row; `finish(summary, x[column], column)` for each
// output.
template <typename Summarise, typename Finish>
Reference RowReference(const CheckedProblem& problem, const ElementReaders& in, Summarise summarise,
                       const Finish& finish) {
  return [=, shape = RowShapeOf(problem.inputs()[0]), summarised = int64_t{-1},
          summary = std::pair<Wide, Wide>{}](int64_t index) mutable {
    const int64_t row = index / shape.width;
    const int64_t start = OffsetOf(row, shape.outer, shape.outer_strides);
    const auto x = [&](int64_t column) { return in[0][start + (column * shape.step)]; };
    if (std::exchange(summarised, row) != row) summary = summarise(x, shape.width);
    return finish(summary, x(index % shape.width), index % shape.width);
  };
}

Reference SoftmaxReference(const CheckedProblem& problem, const ElementReaders& in) {
  const auto largest_and_total = [](const auto& x, int64_t width) {
    Wide largest = -std::numeric_limits<Wide>::infinity();
    for (int64_t i = 0; i < width; ++i) largest = std::fmax(largest, x(i));
    return std::pair(largest,
                     SumOfTerms(width, [&](int64_t i) { return std::exp(x(i) - largest); }).value);
  };
  return RowReference(problem, in, largest_and_total,
                      [](std::pair<Wide, Wide> row, Wide x, int64_t) {
                        return ExactValue{std::exp(x - row.first) / row.second};
                      });
}

Reference LayerNormReference(const CheckedProblem& problem, const ElementReaders& in) {
  const auto mean_and_deviation = [epsilon = EpsilonOf(problem)](const auto& x, int64_t width) {
    const auto count = static_cast<Wide>(width);
    // About the first element, so that a constant row has no deviation at all.
    const Wide first = x(0);
    const Wide mean =
        first + (SumOfTerms(width, [&](int64_t i) { return x(i) - first; }).value / count);
    const Wide squares =
        SumOfTerms(width, [&](int64_t i) { return (x(i) - mean) * (x(i) - mean); }).value;
    return std::pair(mean, std::sqrt((squares / count) + epsilon));
  };
  const auto normalise = [in, &inputs = problem.inputs()](std::pair<Wide, Wide> row, Wide x,
                                                          int64_t column) {
    const Wide scaled = (x - row.first) / row.second * in[1][column * inputs[1].strides[0]];
    return ExactValue{scaled + in[2][column * inputs[2].strides[0]], std::abs(scaled)};
  };
  return RowReference(problem, in, mean_and_deviation, normalise);
}

Reference RmsNormReference(const CheckedProblem& problem, const ElementReaders& in) {
  const auto root_mean_square = [epsilon = EpsilonOf(problem)](const auto& x, int64_t width) {
    const Wide squares = SumOfTerms(width, [&](int64_t i) { return x(i) * x(i); }).value;
    return std::pair(Wide{0}, std::sqrt((squares / static_cast<Wide>(width)) + epsilon));
  };
  const auto normalise = [weight = in[1], step = problem.inputs()[1].strides[0]](
                             std::pair<Wide, Wide> row, Wide x, int64_t column) {
    return ExactValue{x / row.second * weight[column * step]};
  };
  return RowReference(problem, in, root_mean_square, normalise);
}

}  // namespace

std::vector<ReferenceRow> RowReferences() {
  return {{"softmax", SoftmaxReference},
          {"layer_norm", LayerNormReference},
          {"rms_norm", RmsNormReference}};
}

}  // namespace kjudge
