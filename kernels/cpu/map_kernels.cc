#include "kernels/cpu/map_kernels.h"

#include "kernels/core/op.h"

namespace kjudge {
namespace {

Kernel MapKernel(const Origin& origin, const MapVariant& variant, absl::string_view suffix,
                 Stores stores, int threads) {
  KernelInfo info =
      CpuVariant(origin, variant.op, variant.dtypes, absl::StrCat(variant.op, suffix), threads);
  info.cost = {
      .compute_efficiency = EfficiencyAt(variant.dtypes[0], 0.5), .call_ns = 30, .piece_ns = 5};
  info.error_bound = variant.error_bound;
  return {std::move(info),
          [=, map = variant.map,
           with_scalar = variant.with_scalar](const CheckedProblem& problem) -> Launch {
            return MapPlan(problem.inputs(), problem.output(), map, threads, stores, with_scalar);
          }};
}

DTypes SignatureOf(absl::string_view op, DType dtype, DType output) {
  DTypes dtypes(FindOp(op).value()->arity, dtype);
  dtypes.push_back(output);
  return dtypes;
}

}  // namespace

void AddMapKernels(const Origin& origin, const MapVariant& variant, int threads,
                   Registry& registry) {
  registry.Add(MapKernel(origin, variant, "", Stores::kCached, threads));
  Kernel streamed = MapKernel(origin, variant, "-stream", Stores::kStreamed, threads);
  streamed.info.shape_limits = {AtLeast("output_bytes", 1 << 20)};
  streamed.info.cost.memory_efficiency = 0.9;
  registry.Add(std::move(streamed));
}

void AddMapTable(const Origin& origin, std::span<const MapMath> table, int threads,
                 Registry& registry) {
  for (const MapMath& math : table) {
    for (size_t i = 0; i < kMapDTypes.size() && math.by_dtype[i] != nullptr; ++i) {
      const DType output = math.compares ? DType::kU8 : kMapDTypes[i];
      AddMapKernels(origin,
                    {math.op, SignatureOf(math.op, kMapDTypes[i], output), math.by_dtype[i],
                     ErrorBound(output, math.roundings), math.with_scalar[i]},
                    threads, registry);
    }
    if (math.coarse_f32 == nullptr) continue;
    const DTypes dtypes = SignatureOf(math.op, DType::kF32, DType::kF32);
    Kernel coarse = MapKernel(origin, {math.op, dtypes, math.coarse_f32, kCoarseError}, "-coarse",
                              Stores::kCached, threads);
    coarse.info.reduced_precision = true;
    coarse.info.cost.compute_efficiency *= 1.3;
    registry.Add(std::move(coarse));
  }
}

}  // namespace kjudge
