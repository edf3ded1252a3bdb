#pragma once

#include <cstdint>
#include <limits>

namespace kjudge {

inline constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::max();

// Sizes and times are non-negative, and stick at kUnbounded instead of wrapping. One comparison
// with a limit after a whole calculation therefore catches an overflow anywhere in it.
constexpr int64_t SaturatingAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? kUnbounded : sum;
}

constexpr int64_t SaturatingMultiply(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? kUnbounded : product;
}

constexpr int64_t SaturatingAbs(int64_t value) {
  if (value == std::numeric_limits<int64_t>::min()) return kUnbounded;
  return value < 0 ? -value : value;
}

// Rounds a non-negative value to the nearest integer. NaN saturates.
constexpr int64_t SaturatingRound(double value) {
  if (!(value < 9e18)) return kUnbounded;
  const auto whole = static_cast<int64_t>(value);
  return value - static_cast<double>(whole) < 0.5 ? whole : whole + 1;
}

constexpr int64_t CeilDivide(int64_t value, int64_t divisor) {
  return (value / divisor) + (value % divisor != 0 ? 1 : 0);
}

constexpr int64_t RoundUp(int64_t value, int64_t multiple) {
  return SaturatingMultiply(CeilDivide(value, multiple), multiple);
}

}  // namespace kjudge
