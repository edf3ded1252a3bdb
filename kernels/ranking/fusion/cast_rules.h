#pragma once

#include "kernels/core/dtype.h"

namespace kjudge {

// Whether `to` holds every value of `from` exactly.
bool IsLossless(DType from, DType to);

// Whether both are floats, and `to` has the larger exponent range.
bool WidensRange(DType from, DType to);

// Whether a cast from `from` to `to` gives what casting through `middle` does, for every value.
bool CanSkipMiddle(DType from, DType middle, DType to);

}  // namespace kjudge
