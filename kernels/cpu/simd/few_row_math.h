#pragma once

#include "kernels/cpu/simd/storage.h"

namespace kjudge {

inline constexpr int64_t kMostFewRows = 16;

// How a few-row product walks its weights.
struct FewRowTiling {
  // Plain weights: how many of their rows are read side by side.
  int64_t slab_rows;
  // Transposed weights: how many columns a single row reads side by side, and the bytes of x that
  // several rows keep in the cache for a group of columns.
  int64_t streams;
  int64_t x_bytes;
  bool prefetch;
};

// sums += x w. The weights are read where they are, and widened in registers.
struct FewRowProduct {
  // Of the compute type, with contiguous rows. For transposed weights, zeros follow each row up to
  // a multiple of 64 bytes.
  Tile x;
  Tile w;
  void* sums;  // Each row may be overwritten up to a multiple of 64 bytes.
  int64_t pitch;
  FewRowTiling tiling;
};

struct FewRowMath {
  void (*plain)(const FewRowProduct& product);       // w has contiguous rows.
  void (*transposed)(const FewRowProduct& product);  // w has contiguous columns.
};

FewRowMath FewRowMathOf(DType weights);

}  // namespace kjudge
