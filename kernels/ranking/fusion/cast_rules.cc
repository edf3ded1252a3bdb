#include "kernels/ranking/fusion/cast_rules.h"

#include <cmath>

#include "absl/strings/match.h"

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

bool FuelFusesInto(absl::string_view op) {
  constexpr absl::string_view kOps =
      " add sub mul div maximum minimum pow rem"
      " relu neg sqr sqrt rsqrt recip abs tanh exp log sin cos sigmoid silu gelu gelu_tanh erf"
      " step floor ceil round sign"
      " eq ne lt le gt ge"
      " sum mean max min reduce_sum_to reduce_max_to"
      " matmul ";
  return absl::StrContains(kOps, absl::StrCat(" ", op, " "));
}

}  // namespace kjudge
