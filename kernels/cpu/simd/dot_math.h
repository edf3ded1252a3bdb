#pragma once

#include "kernels/cpu/simd/few_row_math.h"

namespace kjudge {

// For weights with contiguous columns.
MultiplyFewRows DotMathOf(DType weights);

}  // namespace kjudge
