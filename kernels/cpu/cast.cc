#include <cstring>

#include "kernels/cpu/cast.source_hash.h"
#include "kernels/cpu/float_blocks.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/variant.h"
#include "kernels/runtime/loop_nest.h"

namespace kjudge {
namespace {

Launch CastLaunch(const CheckedProblem& problem, int threads) {
  const Operand& x = problem.inputs()[0];
  return [threads, nest = LoopNest<1>(x.shape, {x.strides}), from = FloatAccess(x.dtype),
          to = FloatAccess(problem.output().dtype)](const KernelArguments& arguments) {
    ParallelFor(threads, nest.size(), 64, [&](int64_t begin, int64_t end) {
      FloatBlock scratch;
      nest.ForEachRun(
          begin, end, kBlockLength, [&](const auto& offsets, int64_t index, int64_t count) {
            const float* values =
                from.Read(arguments.inputs[0], offsets[0], nest.stride(0), count, scratch);
            if (to.is_f32()) {
              std::memcpy(static_cast<float*>(arguments.output) + index, values,
                          count * sizeof(float));
            } else {
              to.Commit(values, arguments.output, index, count);
            }
          });
    });
    return absl::OkStatus();
  };
}

Kernel CastKernel(DType from, DType to, int threads) {
  KernelInfo info = CpuVariant(SimdOrigin(kCastSourceHash), "cast", {from, to}, "cast", threads);
  info.cost = {.compute_efficiency = 0.3, .call_ns = 20, .piece_ns = 12};
  info.error_bound = from == to || BitsOf(to) > BitsOf(from) ? 0 : RoundingErrorOf(to);
  return {std::move(info),
          [threads](const CheckedProblem& problem) { return CastLaunch(problem, threads); }};
}

}  // namespace

void AddCastKernels(int threads, Registry& registry) {
  for (const DType from : kArithmeticDTypes) {
    for (const DType to : kArithmeticDTypes) registry.Add(CastKernel(from, to, threads));
    registry.Add(CastKernel(from, DType::kF64, threads));
  }
  // Values pass through f32, so from f64 any other dtype would be rounded twice.
  registry.Add(CastKernel(DType::kF64, DType::kF32, threads));
}

}  // namespace kjudge
