#include "kernels/ranking/fusion/cast_rules.h"

#include <cmath>

namespace kjudge {
namespace {

bool IsUnsigned(DType dtype) {
  return dtype == DType::kU32 || dtype == DType::kU8 || dtype == DType::kBool;
}

// Of an integer or bool, without the sign.
int MagnitudeBits(DType dtype) {
  return dtype == DType::kBool ? 1 : BitsOf(dtype) - (IsUnsigned(dtype) ? 0 : 1);
}

}  // namespace

bool IsLossless(DType from, DType to) {
  if (IsFloat(from))
    return IsFloat(to) && RoundingErrorOf(to) <= RoundingErrorOf(from) && !WidensRange(to, from);
  if (IsFloat(to)) return RoundingErrorOf(to) <= std::ldexp(1.0, -MagnitudeBits(from));
  return MagnitudeBits(to) >= MagnitudeBits(from) && (IsUnsigned(from) || !IsUnsigned(to));
}

bool WidensRange(DType from, DType to) {
  return IsFloat(from) && IsFloat(to) && SmallestNormalOf(to) < SmallestNormalOf(from);
}

bool CanSkipMiddle(DType from, DType middle, DType to) {
  // A float that is out of an integer's range saturates, where an integer may wrap.
  const bool saturates = !IsFloat(from) && IsFloat(middle) && !IsFloat(to) && to != DType::kBool &&
                         !IsLossless(from, to);
  return IsLossless(from, middle) && !saturates;
}

}  // namespace kjudge
