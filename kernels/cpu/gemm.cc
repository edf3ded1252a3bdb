#include "kernels/cpu/gemm.h"

namespace kjudge {
namespace {

// Strides of extent-1 axes mean nothing, but the libraries check them, so they are made up.
BlasMatrix BlasMatrixOf(int64_t rows, int64_t columns, const MatrixStrides& strides) {
  if (columns <= 1 || strides.column == 1) {
    const int64_t leading = rows > 1 ? strides.row : columns;
    if (leading >= columns) return {.transposed = false, .leading = std::max<int64_t>(leading, 1)};
  }
  return {.transposed = true, .leading = columns > 1 ? strides.column : rows};
}

}  // namespace

Gemm GemmOf(const CheckedProblem& problem) {
  const MatmulShape shape = MatmulShapeOf(problem);
  Gemm gemm{.m = shape.m,
            .n = shape.n,
            .k = shape.k,
            .a = BlasMatrixOf(shape.m, shape.k, shape.a),
            .b = BlasMatrixOf(shape.k, shape.n, shape.b),
            .batch = LoopNest<2>(shape.batch, {shape.a.batch, shape.b.batch})};
  if (gemm.batch.rank() == 1 && gemm.batch.stride(1) == 0 && !gemm.a.transposed &&
      gemm.batch.stride(0) == gemm.m * gemm.a.leading) {
    gemm.m *= gemm.batch.size();
    gemm.batch = LoopNest<2>({}, {});
  }
  return gemm;
}

KernelInfo GemmVariant(const Origin& origin, absl::string_view algorithm, int threads) {
  KernelInfo info = CpuVariant(origin, "matmul", DTypes(3, DType::kF32), algorithm, threads);
  info.layout_limits = {{.input = 0, .layout = Layout::kBlasMatrix},
                        {.input = 1, .layout = Layout::kBlasMatrix}};
  info.error_bound = ErrorBound(DType::kF32, kProductRoundings);
  return info;
}

}  // namespace kjudge
