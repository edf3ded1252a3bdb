#pragma once

#include "kernels/cpu/simd/few_row_math.h"

namespace kjudge {

// For weights with contiguous rows.
MultiplyFewRows SlabMathOf(DType weights);

}  // namespace kjudge
