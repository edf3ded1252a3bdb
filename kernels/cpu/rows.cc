#include "kernels/core/ops/rows.h"

#include <cmath>
#include <limits>

#include "kernels/cpu/float_blocks.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/rows.source_hash.h"
#include "kernels/cpu/simd/row_math.h"
#include "kernels/cpu/simd/sum_math.h"
#include "kernels/cpu/variant.h"
#include "kernels/runtime/loop_nest.h"

namespace kjudge {
namespace {

// One row of the first input and of the output, taken a block at a time.
struct BlockedRow {
  const KernelArguments& arguments;
  const FloatAccess& access;
  int64_t input_start;
  int64_t output_start;
  int64_t width;
  int64_t step;

  // Calls visit(values, column, count).
  template <typename Visit>
  void ForEachBlock(const Visit& visit) const {
    FloatBlock scratch;
    for (int64_t column = 0; column < width; column += kBlockLength) {
      const int64_t count = std::min(kBlockLength, width - column);
      visit(access.Read(arguments.inputs[0], input_start + (column * step), step, count, scratch),
            column, count);
    }
  }
};

class SoftmaxRow {
 public:
  explicit SoftmaxRow(const CheckedProblem& /*problem*/) {}

  void operator()(const BlockedRow& row) const {
    float largest = -std::numeric_limits<float>::infinity();
    row.ForEachBlock([&](const float* x, int64_t, int64_t count) {
      largest = std::max(largest, math_.largest(x, count));
    });
    FloatBlock scratch;
    const auto destination = [&](int64_t column) {
      return row.access.Destination(row.arguments.output, row.output_start + column, scratch);
    };
    double total = 0;
    row.ForEachBlock([&](const float* x, int64_t column, int64_t count) {
      total += math_.exponentials(x, largest, destination(column), count);
    });
    const auto finish = [&](int64_t column, int64_t count) {
      math_.scale(destination(column), static_cast<float>(1 / total), count);
      row.access.Commit(destination(column), row.arguments.output, row.output_start + column,
                        count);
    };
    if (row.access.is_f32() || row.width <= kBlockLength) {
      finish(0, row.width);
      return;
    }
    // A half output must be rounded once, and the scratch kept only the last block.
    row.ForEachBlock([&](const float* x, int64_t column, int64_t count) {
      math_.exponentials(x, largest, destination(column), count);
      finish(column, count);
    });
  }

 private:
  RowMath math_ = BestRowMath();
};

class LayerNormRow {
 public:
  explicit LayerNormRow(const CheckedProblem& problem)
      : epsilon_(EpsilonOf(problem)),
        weight_step_(problem.inputs()[1].strides[0]),
        bias_step_(problem.inputs()[2].strides[0]) {}

  void operator()(const BlockedRow& row) const {
    const Normalisation by = Statistics(row);
    std::array<FloatBlock, 3> scratch;
    row.ForEachBlock([&](const float* x, int64_t column, int64_t count) {
      const auto read = [&](size_t input, int64_t step) {
        return row.access.Read(row.arguments.inputs[input], column * step, step, count,
                               scratch[input]);
      };
      float* out =
          row.access.Destination(row.arguments.output, row.output_start + column, scratch[0]);
      math_.normalise(x, by, read(1, weight_step_), read(2, bias_step_), out, count);
      row.access.Commit(out, row.arguments.output, row.output_start + column, count);
    });
  }

 private:
  Normalisation Statistics(const BlockedRow& row) const {
    const auto width = static_cast<double>(row.width);
    double total = 0;
    row.ForEachBlock([&](const float* x, int64_t, int64_t count) { total += sums_.sum(x, count); });
    const auto centre = static_cast<float>(total / width);
    double first = 0;
    double second = 0;
    row.ForEachBlock([&](const float* x, int64_t, int64_t count) {
      const Moments moments = math_.moments(x, centre, count);
      first += moments.first;
      second += moments.second;
    });
    const double residual = first / width;
    const double variance = std::max((second / width) - (residual * residual), 0.0);
    const double scale = 1 / std::sqrt(variance + epsilon_);
    // A tiny eps must not overflow the scale of a constant row, and turn its zeros into NaN.
    const double largest = std::isinf(scale) ? scale : std::numeric_limits<float>::max();
    return {centre, static_cast<float>(residual), static_cast<float>(std::min(scale, largest))};
  }

  RowMath math_ = BestRowMath();
  SumMath sums_ = BestSumMath();
  double epsilon_;
  int64_t weight_step_;
  int64_t bias_step_;
};

template <typename RowOp>
Launch RowLaunch(const CheckedProblem& problem, int threads) {
  const RowShape shape = RowShapeOf(problem.inputs()[0]);
  return [threads, shape, rows = LoopNest<1>(shape.outer, {shape.outer_strides}),
          access = FloatAccess(problem.output().dtype),
          op = RowOp(problem)](const KernelArguments& arguments) {
    ParallelFor(threads, rows.size(), 1, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        op({arguments, access, rows.OffsetsAt(row)[0], row * shape.width, shape.width, shape.step});
      }
    });
    return absl::OkStatus();
  };
}

template <typename RowOp>
Kernel RowKernel(absl::string_view op, DTypes dtypes, int threads) {
  const DType dtype = dtypes.back();
  KernelInfo info = CpuVariant(SimdOrigin(kRowsSourceHash), op, std::move(dtypes), op, threads);
  info.cost = {.compute_efficiency = 0.45, .memory_efficiency = 0.8, .call_ns = 20, .piece_ns = 30};
  info.error_bound = ErrorBound(dtype, 4e-6);
  return {std::move(info),
          [threads](const CheckedProblem& problem) { return RowLaunch<RowOp>(problem, threads); }};
}

}  // namespace

void AddRowKernels(int threads, Registry& registry) {
  for (const DType dtype : kArithmeticDTypes) {
    registry.Add(RowKernel<SoftmaxRow>("softmax", DTypes(2, dtype), threads));
    registry.Add(RowKernel<LayerNormRow>("layer_norm", DTypes(4, dtype), threads));
  }
}

}  // namespace kjudge
