#pragma once

#include "kernels/cpu/simd/map_math.h"

namespace kjudge {

// Like every function of this folder, for the best instruction set of the CPU that is running.
std::span<const MapMath> UnaryMath();

}  // namespace kjudge
