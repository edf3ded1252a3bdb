#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/core/ops/matmul.h"
#include "kernels/runtime/loop_nest.h"

namespace kjudge {

struct ProductSignature {
  absl::string_view op;
  DTypes dtypes;

  bool has_bias() const { return dtypes.size() > 3; }
};

// Matmul and linear in each of these float dtypes, and with f32 activations for the half ones.
inline std::vector<ProductSignature> ProductSignatures(std::span<const DType> dtypes) {
  constexpr DType kF32 = DType::kF32;
  std::vector<ProductSignature> signatures;
  for (const DType dtype : dtypes) {
    signatures.push_back({"matmul", DTypes(3, dtype)});
    signatures.push_back({"linear", DTypes(3, dtype)});
    signatures.push_back({"linear", DTypes(4, dtype)});
    if (BitsOf(dtype) != 16) continue;
    signatures.push_back({"matmul", {kF32, dtype, kF32}});
    signatures.push_back({"linear", {kF32, dtype, kF32}});
    signatures.push_back({"linear", {kF32, dtype, kF32, kF32}});
    signatures.push_back({"linear", {kF32, dtype, dtype, kF32}});
  }
  return signatures;
}

// Makes a batch that shares one right factor one taller product, where its rows allow.
// `least_row_step` keeps them from overlapping, for a library that needs that.
inline void FoldBatch(MatmulShape& shape, std::optional<int64_t> least_row_step = std::nullopt) {
  const LoopNest<2> batch(shape.batch, {shape.a.batch, shape.b.batch});
  if (batch.size() <= 1 || batch.rank() != 1 || batch.stride(1) != 0 ||
      (shape.m != 1 && batch.stride(0) != shape.m * shape.a.row)) {
    return;
  }
  const int64_t row_step = batch.stride(0) / shape.m;
  if (row_step < least_row_step.value_or(row_step)) return;
  shape.a.row = row_step;
  shape.m *= batch.size();
  for (Dims* of_batch : {&shape.batch, &shape.a.batch, &shape.b.batch}) of_batch->clear();
}

// A matrix as BLAS takes it: row-major, or the transpose of one that is.
struct BlasMatrix {
  bool transposed = false;
  int64_t leading = 1;

  int64_t row_stride() const { return transposed ? 1 : leading; }
  int64_t column_stride() const { return transposed ? leading : 1; }
};

// Strides of extent-1 axes mean nothing, but the libraries check them, so they are made up.
inline BlasMatrix BlasMatrixOf(int64_t rows, int64_t columns, const MatrixStrides& strides) {
  if (columns <= 1 || strides.column == 1) {
    const int64_t leading = rows > 1 ? strides.row : columns;
    if (leading >= columns) return {.transposed = false, .leading = std::max<int64_t>(leading, 1)};
  }
  return {.transposed = true, .leading = columns > 1 ? strides.column : rows};
}

// A batch of products into contiguous outputs, for factors with Layout::kBlasMatrix.
struct Gemm {
  int64_t m;
  int64_t n;
  int64_t k;
  BlasMatrix a;
  BlasMatrix b;
  LoopNest<2> batch;
};

inline Gemm GemmOf(const CheckedProblem& problem) {
  MatmulShape s = MatmulShapeOf(problem);
  if (s.k <= 1 || s.a.column == 1) FoldBatch(s, s.k);
  return {.m = s.m,
          .n = s.n,
          .k = s.k,
          .a = BlasMatrixOf(s.m, s.k, s.a),
          .b = BlasMatrixOf(s.k, s.n, s.b),
          .batch = LoopNest<2>(s.batch, {s.a.batch, s.b.batch})};
}

}  // namespace kjudge
