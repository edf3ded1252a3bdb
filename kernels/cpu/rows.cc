#include "kernels/core/ops/rows.h"

#include "kernels/cpu/parallel.h"
#include "kernels/cpu/rows.source_hash.h"
#include "kernels/cpu/simd/row_math.h"
#include "kernels/cpu/simd/tile_math.h"
#include "kernels/cpu/variant.h"
#include "kernels/runtime/loop_nest.h"

namespace kjudge {
namespace {

Launch RowLaunch(const CheckedProblem& problem, RowFunction function, int threads) {
  const RowShape shape = RowShapeOf(problem.inputs()[0]);
  const DType dtype = problem.output().dtype;
  const LoopNest<1> rows(shape.outer, {shape.outer_strides});
  const int64_t tasks = TaskCount(threads, rows.size() * shape.width, 1 << 14);
  // Rows with other steps are gathered into the output, a few at a time, and finished there.
  const CopyTile gather = shape.step == 1 ? nullptr : TileMath(dtype, dtype);
  const int64_t longest =
      gather == nullptr ? kUnbounded : std::max<int64_t>(16, 4096 / shape.width);
  return [=, width = shape.width, step = shape.step, bytes = BytesOf(dtype),
          epsilon = EpsilonOf(problem)](const KernelArguments& arguments) {
    const std::span<const void* const> inputs = arguments.inputs;
    ShareTasks(threads, tasks, [&](int /*part*/, int64_t task) {
      const IndexRange share = PartOf(rows.size(), 1, task, tasks);
      rows.ForEachRun(share.begin, share.end, longest, [&](auto at, int64_t row, int64_t count) {
        RowBand band{.x = {Advance(inputs[0], at[0] * bytes), count, width, rows.stride(0), step},
                     .output = Advance(arguments.output, row * width * bytes),
                     .weight = inputs.size() > 1 ? inputs[1] : nullptr,
                     .bias = inputs.size() > 2 ? inputs[2] : nullptr,
                     .epsilon = epsilon};
        if (gather != nullptr) {
          gather(band.x, band.output, width);
          band.x = {band.output, count, width, width};
        }
        function(band);
      });
    });
    return absl::OkStatus();
  };
}

Kernel RowKernel(absl::string_view op, absl::string_view algorithm, int inputs, DType dtype,
                 RowFunction function, int threads) {
  KernelInfo info =
      CpuVariant(SimdOrigin(kRowsSourceHash), op, DTypes(inputs + 1, dtype), algorithm, threads);
  for (int i = 1; i < inputs; ++i) info.layout_limits.push_back({i, Layout::kContiguous});
  info.cost = {.compute_efficiency = EfficiencyAt(dtype, 0.6),
               .memory_efficiency = 0.8,
               .call_ns = 40,
               .piece_ns = 15};
  info.error_bound = ErrorBound(dtype, 64);
  return {std::move(info),
          [=](const CheckedProblem& problem) { return RowLaunch(problem, function, threads); }};
}

}  // namespace

void AddRowKernels(int threads, Registry& registry) {
  for (const DType dtype : kFloatDTypes) {
    const RowMath math = RowMathOf(dtype);
    registry.Add(RowKernel("softmax", "softmax", 1, dtype, math.softmax, threads));
    registry.Add(RowKernel("layer_norm", "layer_norm", 3, dtype, math.layer_norm, threads));
    registry.Add(RowKernel("rms_norm", "rms_norm", 2, dtype, math.rms_norm, threads));
  }
  Kernel coarse = RowKernel("softmax", "softmax-coarse", 1, DType::kF32,
                            RowMathOf(DType::kF32).coarse_softmax, threads);
  coarse.info.reduced_precision = true;
  coarse.info.error_bound = kCoarseError;
  coarse.info.cost.compute_efficiency *= 1.2;
  registry.Add(std::move(coarse));
}

}  // namespace kjudge
