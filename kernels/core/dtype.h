#pragma once

#include <cstdint>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/strings/string_view.h"
#include "kernels/base/status.h"

namespace kjudge {

// The numbers are sent and stored: append only.
enum class DType : uint8_t {
  kF64 = 1,
  kF32,
  kF16,
  kBF16,
  kF8E4M3,
  kF8E5M2,
  kF4,
  kI64,
  kI32,
  kI16,
  kI8,
  kU32,
  kU8,
  kBool,
};
inline constexpr int kDTypeCount = static_cast<int>(DType::kBool);

using DTypes = absl::InlinedVector<DType, 8>;

absl::string_view NameOf(DType dtype);
int BitsOf(DType dtype);
// Rounded up for sub-byte dtypes.
inline int64_t BytesOf(DType dtype) { return (BitsOf(dtype) + 7) / 8; }
bool IsFloat(DType dtype);
// Half types compute in f32.
constexpr DType ComputeDType(DType dtype) {
  return dtype == DType::kF16 || dtype == DType::kBF16 ? DType::kF32 : dtype;
}

// The largest relative error of rounding to `dtype`; 0 for integers.
double RoundingErrorOf(DType dtype);
// Below this magnitude, rounding to `dtype` loses more than RoundingErrorOf.
double SmallestNormalOf(DType dtype);

// Takes any letter case and the usual aliases: float32, fp16, half, torch.bfloat16.
absl::StatusOr<DType> ParseDType(absl::string_view text);

// "f32 f32 f32".
std::string FormatDTypes(const DTypes& dtypes);

}  // namespace kjudge
