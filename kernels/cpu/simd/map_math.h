#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "kernels/core/dtype.h"

namespace kjudge {

// Applies an op to `count` contiguous elements of each input. The output may be one of them.
using MapFunction = void (*)(const void* const* inputs, void* output, int64_t count);

inline constexpr std::array kMapDTypes = {DType::kF32,  DType::kF64, DType::kF16,
                                          DType::kBF16, DType::kI32, DType::kI64};

struct MapMath {
  absl::string_view op;
  // The largest error, in roundings of the type that it computes in. 0 if it is exact.
  double roundings = 0;
  std::array<MapFunction, kMapDTypes.size()> by_dtype{};  // Null where it has none.
  MapFunction coarse_f32 = nullptr;                       // Good to kCoarseError.
  bool compares = false;                                  // It gives u8.
  // These read only the first element of the second input.
  std::array<MapFunction, kMapDTypes.size()> with_scalar{};
};

// The function of an op at a dtype that the table has.
inline MapFunction FindMap(std::span<const MapMath> table, absl::string_view op, DType dtype) {
  return std::ranges::find(table, op, &MapMath::op)
      ->by_dtype.at(std::ranges::find(kMapDTypes, dtype) - kMapDTypes.begin());
}

}  // namespace kjudge
