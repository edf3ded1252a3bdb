#pragma once

#include "kernels/cpu/simd/storage.h"

namespace kjudge {

inline constexpr int64_t kMostFewRows = 16;

// sums += x w. The weights are read once, where they are, and widened in registers.
struct FewRowProduct {
  // Of the compute type, with contiguous rows. For transposed weights, zeros follow each row up to
  // a multiple of 64 bytes.
  Tile x;
  Tile w;
  void* sums;  // Each row may be overwritten up to a multiple of 64 bytes.
  int64_t pitch;
  int64_t streams;  // How many runs of weights to read side by side, where registers allow.
  bool prefetch;
};

using MultiplyFewRows = void (*)(const FewRowProduct& product);

}  // namespace kjudge
