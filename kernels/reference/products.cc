#include <algorithm>
#include <limits>

#include "kernels/core/ops/attention.h"
#include "kernels/core/ops/conv2d.h"
#include "kernels/reference/ops.h"

namespace kjudge {
namespace {

Reference MatmulReference(const CheckedProblem& problem, const ElementReaders& in) {
  return [in, s = MatmulShapeOf(problem)](int64_t index) {
    const int64_t matrix = index / (s.m * s.n);
    const int64_t a = OffsetOf(matrix, s.batch, s.a.batch) + (index / s.n % s.m * s.a.row);
    const int64_t b = OffsetOf(matrix, s.batch, s.b.batch) + (index % s.n * s.b.column);
    return SumOfTerms(
        s.k, [&](int64_t i) { return in[0][a + (i * s.a.column)] * in[1][b + (i * s.b.row)]; });
  };
}

// Reads the third input by its index, or gives 0 if there is none.
auto BiasReader(const CheckedProblem& problem, const ElementReaders& in) {
  return [in, &inputs = problem.inputs()](int64_t index) -> Wide {
    return inputs.size() > 2 ? in[2][index * inputs[2].strides[0]] : 0;
  };
}

Reference LinearReference(const CheckedProblem& problem, const ElementReaders& in) {
  return [product = MatmulReference(problem, in), bias = BiasReader(problem, in),
          n = problem.output().shape.back(), activation = ActivationOf(problem)](int64_t index) {
    const ExactValue sum = product(index);
    const Wide added = bias(index % n);
    return ExactValue{Activate(activation, sum.value + added), std::hypot(sum.typical, added)};
  };
}

// Reads input `i`, of rank 4, by its indices.
auto ReaderOfRank4(const CheckedProblem& problem, const ElementReaders& in, size_t i) {
  return
      [read = in[i], &s = problem.inputs()[i].strides](int64_t a, int64_t b, int64_t c, int64_t d) {
        return read[(a * s[0]) + (b * s[1]) + (c * s[2]) + (d * s[3])];
      };
}

struct AttentionWeights {
  std::vector<Wide> of_keys;
  Wide score_size = 0;  // Large scores magnify their own rounding errors in the output.
};

// What the mask adds to a score, by its batch, head, query and key.
auto MaskReader(const CheckedProblem& problem, const ElementReaders& in) {
  return [in, s = in.size() > 3 ? MaskStridesOf(problem) : Dims()](int64_t a, int64_t b, int64_t c,
                                                                   int64_t d) -> Wide {
    if (s.empty()) return 0;
    const Wide value = in[3][(a * s[0]) + (b * s[1]) + (c * s[2]) + (d * s[3])];
    if (in[3].dtype != DType::kBool) return value;
    return value != 0 ? 0 : -std::numeric_limits<Wide>::infinity();
  };
}

template <typename Score, typename Mask>
AttentionWeights WeighKeys(int64_t keys, Wide scale, const Score& score, const Mask& mask) {
  AttentionWeights weights;
  Wide largest = -std::numeric_limits<Wide>::infinity();
  for (int64_t key = 0; key < keys; ++key) {
    const ExactValue product = score(key);
    largest = std::fmax(largest, weights.of_keys.emplace_back((product.value * scale) + mask(key)));
    const Wide size = std::max(product.typical, std::abs(product.value) / 2);
    weights.score_size = std::max(weights.score_size, size * std::abs(scale));
  }
  // As in PyTorch, a query whose scores are all minus infinity attends to nothing.
  if (largest == -std::numeric_limits<Wide>::infinity()) largest = 0;
  for (Wide& weight : weights.of_keys) weight = std::exp(weight - largest);
  const Wide total = SumOfTerms(keys, [&](int64_t key) { return weights.of_keys[key]; }).value;
  for (Wide& weight : weights.of_keys) weight /= total == 0 ? 1 : total;
  return weights;
}

Reference AttentionReference(const CheckedProblem& problem, const ElementReaders& in) {
  return [s = AttentionShapeOf(problem), q = ReaderOfRank4(problem, in, 0),
          k = ReaderOfRank4(problem, in, 1), v = ReaderOfRank4(problem, in, 2),
          mask = MaskReader(problem, in), weighed = int64_t{-1},
          weights = AttentionWeights{}](int64_t index) mutable {
    const int64_t row = index / s.value_depth;
    const int64_t query = row % s.queries;
    const int64_t head = row / s.queries % s.heads;
    const int64_t batch = row / s.queries / s.heads;
    const int64_t keys = s.causal ? std::min(s.keys, query + 1) : s.keys;
    if (std::exchange(weighed, row) != row) {
      weights = WeighKeys(
          keys, s.scale,
          [&](int64_t key) {
            return SumOfTerms(s.depth, [&](int64_t i) {
              return q(batch, head, query, i) * k(batch, head / s.group(), key, i);
            });
          },
          [&](int64_t key) { return mask(batch, head, query, key); });
      weights.of_keys.resize(s.keys);  // As in PyTorch, a weight of 0 does not hide a NaN.
    }
    ExactValue sum = SumOfTerms(s.keys, [&](int64_t key) {
      return weights.of_keys[key] * v(batch, head / s.group(), key, index % s.value_depth);
    });
    if (std::isfinite(weights.score_size)) sum.typical *= std::max<Wide>(1, weights.score_size);
    return sum;
  };
}

Reference Conv2dReference(const CheckedProblem& problem, const ElementReaders& in) {
  return [s = ConvShapeOf(problem), x = ReaderOfRank4(problem, in, 0),
          weights = ReaderOfRank4(problem, in, 1), bias = BiasReader(problem, in)](int64_t index) {
    const int64_t filters = s.groups * s.filters;
    const int64_t pixels = s.y.output * s.x.output;
    const int64_t filter = (s.channels_last ? index : index / pixels) % filters;
    const int64_t pixel = (s.channels_last ? index / filters : index) % pixels;
    const int64_t image = index / (filters * pixels);
    const int64_t top = (pixel / s.x.output * s.y.stride) - s.y.padding;
    const int64_t left = (pixel % s.x.output * s.x.stride) - s.x.padding;
    return SumOfTerms(s.terms() + 1, [&](int64_t term) -> Wide {
      if (term == s.terms()) return bias(filter);
      const int64_t channel = term / (s.y.taps * s.x.taps);
      const int64_t i = term / s.x.taps % s.y.taps;
      const int64_t j = term % s.x.taps;
      const int64_t row = top + (i * s.y.dilation);
      const int64_t column = left + (j * s.x.dilation);
      const bool inside = row >= 0 && row < s.y.input && column >= 0 && column < s.x.input;
      return weights(filter, channel, i, j) *
             (inside ? x(image, (filter / s.filters * s.channels) + channel, row, column) : 0);
    });
  };
}

}  // namespace

std::vector<ReferenceRow> ProductReferences() {
  return {{"matmul", MatmulReference},
          {"linear", LinearReference},
          {"attention", AttentionReference},
          {"conv2d", Conv2dReference}};
}

}  // namespace kjudge
