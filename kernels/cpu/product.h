#pragma once

#include "kernels/core/ops/matmul.h"
#include "kernels/cpu/simd/storage.h"
#include "kernels/runtime/loop_nest.h"

namespace kjudge {

// A batch of products into contiguous outputs. The tiles have no addresses.
struct Product {
  Tile a;
  Tile b;
  LoopNest<2> batch;
};

// A batch that shares one right factor becomes one taller product where its rows allow.
inline Product ProductOf(const CheckedProblem& problem) {
  const MatmulShape s = MatmulShapeOf(problem);
  // Steps along an extent of 1 mean nothing, so they are given the value that is quickest.
  const auto tile = [](int64_t rows, int64_t columns, const MatrixStrides& steps) {
    return Tile{nullptr, rows, columns, rows > 1 ? steps.row : 1, columns > 1 ? steps.column : 1};
  };
  Product product{tile(s.m, s.k, s.a), tile(s.k, s.n, s.b), {s.batch, {s.a.batch, s.b.batch}}};
  const LoopNest<2>& batch = product.batch;
  if (batch.size() > 1 && batch.rank() == 1 && batch.stride(1) == 0 &&
      (s.m == 1 || batch.stride(0) == s.m * s.a.row)) {
    product.a.row_step = batch.stride(0) / s.m;
    product.a.rows *= batch.size();
    product.batch = LoopNest<2>({}, {});
  }
  return product;
}

}  // namespace kjudge
