#pragma once

#include <cstdint>

#include "kernels/core/dtype.h"

namespace kjudge {

// Holds every value of every dtype exactly, and is more precise than any of them.
using Wide = long double;

// False for the 8-bit and 4-bit floats, which have no built-in arithmetic.
bool HasElementAccess(DType dtype);

Wide LoadElement(DType dtype, const void* data, int64_t index);

// Floats round to nearest even. Integers truncate and saturate, and NaN gives 0.
void StoreElement(DType dtype, void* data, int64_t index, Wide value);

// The value that storing and loading gives.
Wide RoundTo(DType dtype, Wide value);

}  // namespace kjudge
