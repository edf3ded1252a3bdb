#include "kernels/cpu/simd/binary_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/binary_math.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/map-inl.h"
#include "kernels/cpu/simd/sleef-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {
namespace {

#define KJ_BINARY(Name, result)              \
  struct Name {                              \
    template <typename V>                    \
    static HWY_INLINE auto Apply(V a, V b) { \
      return result;                         \
    }                                        \
  }

template <typename V>
constexpr bool kIsFloat = std::is_floating_point_v<LaneOf<V>>;

// `b` where `mask` holds or it is NaN, else `a`. The mask is false where `a` is NaN.
template <typename M, typename V>
HWY_INLINE V Choose(M mask, V a, V b) {
  if constexpr (kIsFloat<V>) mask = hn::Or(mask, hn::IsNaN(b));
  return hn::IfThenElse(mask, b, a);
}

template <typename V>
HWY_INLINE auto IsAtLeast(V a, V b) {
  if constexpr (kIsFloat<V>) {
    return hn::Ge(a, b);
  } else {
    return hn::Not(hn::Lt(a, b));
  }
}

template <typename V>
HWY_INLINE V Product(V a, V b) {
  if constexpr (kIsFloat<V>) {
    return hn::Mul(a, b);
  } else {  // Unsigned, in which overflow is defined.
    const hn::RebindToUnsigned<hn::DFromV<V>> words;
    return hn::BitCast(hn::DFromV<V>(), hn::Mul(hn::BitCast(words, a), hn::BitCast(words, b)));
  }
}

// With a fused multiply-add, a - trunc(a / b) b is exact while the quotient is a small integer,
// though the quotient may have been rounded up to it. SLEEF's fmod fails on huge quotients.
template <typename V>
HWY_INLINE V TruncatedRemainder(V a, V b) {
#if HWY_NATIVE_FMA
  const V quotient = hn::Trunc(hn::Div(hn::Abs(a), hn::Abs(b)));
  const auto small = hn::Lt(quotient, Splat(hwy::MantissaEnd<LaneOf<V>>()));
  if (hn::AllTrue(hn::DFromV<V>(), hn::And(small, hn::IsFinite(b)))) {
    const V rest = hn::NegMulAdd(quotient, hn::Abs(b), hn::Abs(a));
    const V repaid = hn::Add(rest, hn::IfThenElseZero(hn::Lt(rest, Like(a, 0)), hn::Abs(b)));
    return hn::CopySign(repaid, a);
  }
#endif
  return EachLane(a, b, [](auto x, auto y) { return std::fmod(x, y); });
}

template <typename V>
HWY_INLINE V Remainder(V a, V b) {
  const V rest = TruncatedRemainder(a, b);
  const V zero = Like(a, 0);
  const auto opposed = hn::Or(hn::And(hn::Lt(rest, zero), hn::Gt(b, zero)),
                              hn::And(hn::Gt(rest, zero), hn::Lt(b, zero)));
  return hn::IfThenElse(opposed, hn::Add(rest, b), rest);
}

KJ_BINARY(AddOp, hn::Add(a, b));
KJ_BINARY(SubOp, hn::Sub(a, b));
KJ_BINARY(MulOp, Product(a, b));
KJ_BINARY(DivOp, hn::Div(a, b));
KJ_BINARY(MaximumOp, Choose(hn::Gt(b, a), a, b));
KJ_BINARY(MinimumOp, Choose(hn::Lt(b, a), a, b));
KJ_BINARY(PowOp, sleef::Pow(a, b));
KJ_BINARY(RemOp, Remainder(a, b));
KJ_BINARY(EqOp, hn::Eq(a, b));
KJ_BINARY(NeOp, hn::Not(hn::Eq(a, b)));  // Highway's Ne is false for NaN.
KJ_BINARY(LtOp, hn::Lt(a, b));
KJ_BINARY(LeOp, IsAtLeast(b, a));
KJ_BINARY(GtOp, hn::Gt(a, b));
KJ_BINARY(GeOp, IsAtLeast(a, b));

template <typename Op, typename... S>
constexpr MapMath ArithmeticRow(absl::string_view op, double roundings) {
  return {op, roundings, {Map<Op, S, S, 0, 1>...}};
}

template <typename Op>
constexpr MapMath FloatRow(absl::string_view op, double roundings) {
  return ArithmeticRow<Op, float, double, F16, BF16>(op, roundings);
}

template <typename Op>
constexpr MapMath NumberRow(absl::string_view op, double roundings) {
  return ArithmeticRow<Op, float, double, F16, BF16, int32_t, int64_t>(op, roundings);
}

// For the ops that often scale or shift whole rows.
template <typename Op>
constexpr MapMath WithScalars(MapMath row) {
  row.with_scalar = {MapWithScalar<Op, float>, MapWithScalar<Op, double>, MapWithScalar<Op, F16>,
                     MapWithScalar<Op, BF16>};
  return row;
}

template <typename Op, typename S>
constexpr MapFunction kCompare = Map<Op, S, uint8_t, 0, 1>;

template <typename Op>
constexpr MapMath ComparisonRow(absl::string_view op) {
  return {op,
          0,
          {kCompare<Op, float>, kCompare<Op, double>, kCompare<Op, F16>, kCompare<Op, BF16>,
           kCompare<Op, int32_t>, kCompare<Op, int64_t>},
          nullptr,
          true};
}

std::span<const MapMath> BinaryTable() {
  static constexpr std::array kTable = {
      WithScalars<AddOp>(NumberRow<AddOp>("add", 1)),
      WithScalars<SubOp>(NumberRow<SubOp>("sub", 1)),
      WithScalars<MulOp>(NumberRow<MulOp>("mul", 1)),
      WithScalars<DivOp>(FloatRow<DivOp>("div", 1)),
      NumberRow<MaximumOp>("maximum", 0),
      NumberRow<MinimumOp>("minimum", 0),
      FloatRow<PowOp>("pow", 3),
      FloatRow<RemOp>("rem", 1),
      ComparisonRow<EqOp>("eq"),
      ComparisonRow<NeOp>("ne"),
      ComparisonRow<LtOp>("lt"),
      ComparisonRow<LeOp>("le"),
      ComparisonRow<GtOp>("gt"),
      ComparisonRow<GeOp>("ge"),
  };
  return kTable;
}

}  // namespace
}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kjudge {
HWY_EXPORT(BinaryTable);
std::span<const MapMath> BinaryMath() { return HWY_DYNAMIC_DISPATCH(BinaryTable)(); }
}  // namespace kjudge
#endif
