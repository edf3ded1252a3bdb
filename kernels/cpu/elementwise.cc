#include "kernels/cpu/elementwise.source_hash.h"
#include "kernels/cpu/float_blocks.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/simd/map_math.h"
#include "kernels/cpu/variant.h"
#include "kernels/runtime/loop_nest.h"

namespace kjudge {
namespace {

template <size_t kArity>
Launch MapLaunch(const CheckedProblem& problem, MapFunction map, int threads) {
  const Dims& shape = problem.output().shape;
  std::array<Dims, kArity> strides;
  for (size_t i = 0; i < kArity; ++i) {
    strides[i] = BroadcastStrides(problem.inputs()[i].shape, problem.inputs()[i].strides, shape);
  }
  const LoopNest<kArity> nest(shape, strides);
  const FloatAccess access(problem.output().dtype);
  bool direct = access.is_f32();
  for (size_t i = 0; i < kArity; ++i) direct &= nest.stride(i) == 1;
  const int64_t longest = direct ? kUnbounded : kBlockLength;

  return [=](const KernelArguments& arguments) {
    ParallelFor(threads, nest.size(), 64, [&](int64_t begin, int64_t end) {
      std::array<FloatBlock, kArity + 1> scratch;
      nest.ForEachRun(begin, end, longest, [&](const auto& offsets, int64_t index, int64_t count) {
        std::array<const float*, kArity> inputs{};
        for (size_t i = 0; i < kArity; ++i) {
          inputs[i] =
              access.Read(arguments.inputs[i], offsets[i], nest.stride(i), count, scratch[i]);
        }
        float* out = access.Destination(arguments.output, index, scratch[kArity]);
        map(inputs.data(), out, count);
        access.Commit(out, arguments.output, index, count);
      });
    });
    return absl::OkStatus();
  };
}

template <size_t kArity>
Kernel MapKernel(absl::string_view op, MapFunction MapMath::* map, double f32_error, DType dtype,
                 int threads) {
  KernelInfo info =
      CpuVariant(SimdOrigin(kElementwiseSourceHash), op, DTypes(kArity + 1, dtype), op, threads);
  info.cost = {.compute_efficiency = 0.4, .call_ns = 20, .piece_ns = 12};
  // An op that only picks or flips its input is exact.
  info.error_bound = f32_error == 0 ? 0 : ErrorBound(dtype, f32_error);
  return {std::move(info), [map, threads](const CheckedProblem& problem) {
            return MapLaunch<kArity>(problem, BestMapMath().*map, threads);
          }};
}

}  // namespace

void AddElementwiseKernels(int threads, Registry& registry) {
  const double rounding = RoundingErrorOf(DType::kF32);
  for (const DType dtype : kArithmeticDTypes) {
    registry.Add(MapKernel<2>("add", &MapMath::add, rounding, dtype, threads));
    registry.Add(MapKernel<2>("mul", &MapMath::mul, rounding, dtype, threads));
    registry.Add(MapKernel<1>("neg", &MapMath::neg, 0, dtype, threads));
    registry.Add(MapKernel<1>("relu", &MapMath::relu, 0, dtype, threads));
    registry.Add(MapKernel<1>("gelu_tanh", &MapMath::gelu_tanh, 2e-6, dtype, threads));
  }
}

}  // namespace kjudge
