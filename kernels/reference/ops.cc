#include "kernels/reference/ops.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/core/ops/matmul.h"
#include "kernels/core/ops/reduction.h"
#include "kernels/core/ops/rows.h"

namespace kjudge {
namespace {

template <typename Function>
Reference UnaryReference(const CheckedProblem& problem, const ElementReaders& in, Function f) {
  return [&x = problem.inputs()[0], read = in[0], f](int64_t index) {
    return ExactValue{f(read[OffsetOf(index, x.shape, x.strides)])};
  };
}

template <typename Function>
Reference BinaryReference(const CheckedProblem& problem, const ElementReaders& in, Function f) {
  const Dims& shape = problem.output().shape;
  const auto strides = [&](const Operand& x) {
    return BroadcastStrides(x.shape, x.strides, shape);
  };
  return [&shape, in, f, a = strides(problem.inputs()[0]),
          b = strides(problem.inputs()[1])](int64_t index) {
    return ExactValue{f(in[0][OffsetOf(index, shape, a)], in[1][OffsetOf(index, shape, b)])};
  };
}

template <typename Term>
ExactValue SumOfTerms(int64_t count, const Term& term) {
  Wide sum = 0;
  Wide squares = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Wide value = term(i);
    sum += value;
    squares += value * value;
  }
  return {sum, std::sqrt(squares)};
}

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

}  // namespace

Reference AddReference(const CheckedProblem& problem, const ElementReaders& in) {
  return BinaryReference(problem, in, std::plus<>());
}

Reference MulReference(const CheckedProblem& problem, const ElementReaders& in) {
  return BinaryReference(problem, in, std::multiplies<>());
}

Reference NegReference(const CheckedProblem& problem, const ElementReaders& in) {
  return UnaryReference(problem, in, std::negate<>());
}

Reference ReluReference(const CheckedProblem& problem, const ElementReaders& in) {
  return UnaryReference(problem, in, [](Wide x) { return x < 0 ? 0 : x; });
}

Reference GeluTanhReference(const CheckedProblem& problem, const ElementReaders& in) {
  return UnaryReference(problem, in, [](Wide x) {
    const Wide inner = std::sqrt(2 / std::numbers::pi_v<Wide>) * (x + 0.044715L * x * x * x);
    return x * (1 + std::tanh(inner)) / 2;
  });
}

Reference ConversionReference(const CheckedProblem& problem, const ElementReaders& in) {
  return UnaryReference(problem, in, [to = problem.output().dtype](Wide x) {
    return IsFloat(to) ? x : RoundTo(to, x);
  });
}

Reference MatmulReference(const CheckedProblem& problem, const ElementReaders& in) {
  return [in, s = MatmulShapeOf(problem)](int64_t index) {
    const int64_t matrix = index / (s.m * s.n);
    const int64_t a = OffsetOf(matrix, s.batch, s.a.batch) + (index / s.n % s.m * s.a.row);
    const int64_t b = OffsetOf(matrix, s.batch, s.b.batch) + (index % s.n * s.b.column);
    return SumOfTerms(
        s.k, [&](int64_t i) { return in[0][a + (i * s.a.column)] * in[1][b + (i * s.b.row)]; });
  };
}

Reference SumReference(const CheckedProblem& problem, const ElementReaders& in) {
  return [x = in[0], s = ReductionShapeOf(problem)](int64_t index) {
    const int64_t start = OffsetOf(index, s.kept, s.kept_strides);
    return SumOfTerms(ElementCount(s.reduced), [&](int64_t i) {
      return x[start + OffsetOf(i, s.reduced, s.reduced_strides)];
    });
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
    const Wide mean = SumOfTerms(width, x).value / count;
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

}  // namespace kjudge
