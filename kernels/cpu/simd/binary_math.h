#pragma once

#include "kernels/cpu/simd/map_math.h"

namespace kjudge {

std::span<const MapMath> BinaryMath();

}  // namespace kjudge
