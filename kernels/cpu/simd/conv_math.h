#pragma once

#include "kernels/cpu/simd/storage.h"

namespace kjudge {

inline constexpr int64_t kMostFiltersTogether = 6;
// Positions are rounded up to a multiple of at most this many bytes, which are read and written.
inline constexpr int64_t kPositionSlackBytes = 512;

// sums[filter][p] is the sum over terms of weights[filter][term] window[offsets[term] + p].
struct ShiftedProduct {
  Tile weights;  // Of the compute type, with contiguous rows.
  const void* window;
  const int64_t* offsets;
  int64_t positions;
  void* sums;
  int64_t pitch;
};

using MultiplyShifted = void (*)(const ShiftedProduct& product);

// With `pairs`, each weight and each element of the window is one: see pair_math.h.
MultiplyShifted ConvMathOf(DType compute, bool pairs);

}  // namespace kjudge
