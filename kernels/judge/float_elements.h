#pragma once

#include <bit>
#include <cstdint>

#include "kernels/core/dtype.h"

namespace kjudge {

inline float FromF16Bits(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7FFFU;
  // Scaling moves the exponent's bias, and turns subnormals into normals.
  const float size = magnitude >= 0x7C00 ? std::bit_cast<float>(0x7F80'0000U | (magnitude << 13))
                                         : std::bit_cast<float>(magnitude << 13) * 0x1p112F;
  return (bits & 0x8000U) != 0 ? -size : size;
}

// Calls `visit(load)`, where `load(data, index)` reads an element far quicker than LoadElement. For
// f64, f32, f16 and bf16.
template <typename Visit>
auto WithFloatLoader(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::kF64:
      return visit([](const void* data, int64_t i) { return static_cast<const double*>(data)[i]; });
    case DType::kF32:
      return visit([](const void* data, int64_t i) { return static_cast<const float*>(data)[i]; });
    case DType::kF16:
      return visit([](const void* data, int64_t i) {
        return FromF16Bits(static_cast<const uint16_t*>(data)[i]);
      });
    default:
      return visit([](const void* data, int64_t i) {
        return std::bit_cast<float>(uint32_t{static_cast<const uint16_t*>(data)[i]} << 16);
      });
  }
}

}  // namespace kjudge
