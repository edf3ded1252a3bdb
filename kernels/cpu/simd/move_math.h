#pragma once

#include "kernels/cpu/simd/map_math.h"

namespace kjudge {

inline constexpr std::array kMovableDTypes = {DType::kF64, DType::kF32, DType::kF16, DType::kBF16,
                                              DType::kI64, DType::kI32, DType::kI16, DType::kI8,
                                              DType::kU32, DType::kU8,  DType::kBool};

// To the same dtype, it copies bit for bit.
MapFunction CastMath(DType from, DType to);
MapFunction WhereMath(DType dtype);

}  // namespace kjudge
