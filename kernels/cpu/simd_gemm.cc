#include "kernels/cpu/packed_gemm.h"
#include "kernels/cpu/product.h"
#include "kernels/cpu/simd_gemm.source_hash.h"
#include "kernels/cpu/variant.h"
#include "kernels/runtime/products.h"

namespace kjudge {
namespace {

struct SimdGemmMethod {
  absl::string_view name;
  GemmTiling tiling;
  // It multiplies the transposes in the other order, and so packs the rows in place of the weights.
  bool swaps = false;
};

// One of the two factors, as PackedGemm sees it.
struct GemmFactor {
  size_t input;
  Tile tile;
  DType dtype;
};

// Where the rows are few, a block of them can be deeper, and the weights are read in longer runs.
GemmTiling TilingForRows(GemmTiling tiling, int64_t rows) {
  const int64_t room = tiling.depth * tiling.columns;
  tiling.columns = std::min(RoundUp(rows, 64), tiling.columns);
  tiling.depth = std::min<int64_t>(room / tiling.columns, 1024);
  return tiling;
}

Launch SimdGemmLaunch(const CheckedProblem& problem, DType compute, const SimdGemmMethod& method,
                      int threads) {
  const Product product = ProductOf(problem);
  GemmFactor left{0, product.a, problem.inputs()[0].dtype};
  GemmFactor right{1, product.b, problem.inputs()[1].dtype};
  if (method.swaps) {
    std::swap(left, right);
    for (Tile* tile : {&left.tile, &right.tile}) *tile = tile->Transposed();
  }
  const PackedGemm gemm({.batch = product.batch.size(),
                         .left = left.tile,
                         .columns = right.tile.columns,
                         .order = method.swaps ? SumsOrder::kTransposed : SumsOrder::kBiasByColumn},
                        left.dtype, compute, Epilogue(problem, compute), problem.output().dtype,
                        method.swaps ? TilingForRows(method.tiling, product.a.rows) : method.tiling,
                        threads);
  return [=, pack = RightPacker(right.dtype, compute, method.tiling)](
             const KernelArguments& arguments) {
    const auto start_of = [&](const GemmFactor& factor, int64_t matrix) {
      return Advance(arguments.inputs[factor.input],
                     product.batch.OffsetsAt(matrix)[factor.input] * BytesOf(factor.dtype));
    };
    const auto left_of = [&](int64_t matrix) { return start_of(left, matrix); };
    const auto pack_right = [&](const PackedGemm::RightBlock& block, void* panels) {
      Tile part = right.tile;
      part.first = start_of(right, block.matrix);
      pack(part.Part(block.top, block.left, block.rows, block.columns, BytesOf(right.dtype)),
           panels);
    };
    return gemm.Run({left_of, pack_right}, arguments);
  };
}

Kernel SimdGemm(const ProductSignature& signature, const SimdGemmMethod& method, DType compute,
                int threads) {
  KernelInfo info = CpuVariant(SimdOrigin(kSimdGemmSourceHash), signature.op, signature.dtypes,
                               method.name, threads);
  if (signature.has_bias()) info.layout_limits = {{2, Layout::kContiguous}};
  if (method.swaps) info.shape_limits = {AtMost("m", 1024)};
  const double efficiency = (method.swaps ? 0.8 : 0.85) * (method.tiling.pairs ? 1.5 : 1);
  info.cost = {.compute_efficiency = EfficiencyAt(compute, efficiency),
               .memory_efficiency = 0.5,
               .call_ns = 100,
               .piece_ns = 150};
  info.workspace_bytes = threads * PackedGemm::kWorkspaceBytes;
  const DType output = signature.dtypes.back();
  info.error_bound = (kProductRoundings * RoundingErrorOf(compute)) +
                     (compute != output ? RoundingErrorOf(output) : 0);
  return {std::move(info), [=](const CheckedProblem& problem) {
            return SimdGemmLaunch(problem, compute, method, threads);
          }};
}

}  // namespace

void AddSimdGemmKernels(int threads, Registry& registry) {
  constexpr std::array kMethods = {
      SimdGemmMethod{"gemm-256x256", {.depth = 256, .columns = 256}},
      SimdGemmMethod{"gemm-512x128", {.depth = 512, .columns = 128}},
      SimdGemmMethod{"gemm-swapped", {.depth = 384, .columns = 256}, /*swaps=*/true},
      SimdGemmMethod{"gemm-pairs", {.depth = 768, .columns = 192, .pairs = true}},
      SimdGemmMethod{"gemm-pairs-deep", {.depth = 1536, .columns = 128, .pairs = true}},
      SimdGemmMethod{"gemm-pairs-swapped",
                     {.depth = 768, .columns = 256, .pairs = true},
                     /*swaps=*/true},
  };
  for (const ProductSignature& signature : ProductSignatures(kFloatDTypes)) {
    const DType x = signature.dtypes[0];
    for (const SimdGemmMethod& method : kMethods) {
      if (!method.tiling.pairs || MultipliesPairsOf(x))
        registry.Add(SimdGemm(signature, method, ComputeDType(x), threads));
    }
    if (x == DType::kF32 && signature.dtypes[1] == DType::kF32)
      registry.Add(SimdGemm(signature, {"gemm-f64", kMethods[1].tiling}, DType::kF64, threads));
  }
}

}  // namespace kjudge
