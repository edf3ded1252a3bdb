#pragma once

#include "kernels/cpu/simd/few_row_math.h"

namespace kjudge {

// For f32 weights with contiguous columns. Each vector holds a few elements of several rows
// of x, so that all of them go through the weights in one pass, which keeps memory evenly busy.
// Half weights gain nothing by it, since each would be widened for fewer products.
struct WovenMath {
  // Writes at most kMostFewRows rows' worth, for `multiply` to take as x.first.
  void (*weave)(const Tile& x, void* to);
  MultiplyFewRows multiply;
};
// With `pairs`, each element of the factors is one: see pair_math.h.
WovenMath BestWovenMath(bool pairs);

}  // namespace kjudge
