#pragma once

#include "kernels/cpu/simd/few_row_math.h"

namespace kjudge {

// For weights with contiguous columns.
MultiplyFewRows DotMathOf(DType weights);
// The same for one row, where each element of the factors is a pair: see pair_math.h.
MultiplyFewRows PairedRowMath();

}  // namespace kjudge
