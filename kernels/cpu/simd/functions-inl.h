// Included once for each instruction set, so it has Highway's toggling guard.
#if defined(KJUDGE_SIMD_FUNCTIONS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef KJUDGE_SIMD_FUNCTIONS_INL_H_
#undef KJUDGE_SIMD_FUNCTIONS_INL_H_
#else
#define KJUDGE_SIMD_FUNCTIONS_INL_H_
#endif

#include "kernels/cpu/simd/exponential-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {

// f32 has its own tanh, erf and log, which are several times as fast as SLEEF's.

HWY_INLINE Vec<float> Tanh(Vec<float> x) {
  const Vec<float> size = hn::Abs(x);
  const Vec<float> square = hn::Mul(x, x);
  const Vec<float> series =
      Polynomial(square, -0.00571704516, 0.020650588, -0.0537434965, 0.133314908, -0.333332837);
  const Vec<float> small = hn::MulAdd(hn::Mul(series, square), size, size);
  const Vec<float> growth = QuickExp(AtMost(hn::Add(size, size), 40));
  const Vec<float> large = hn::Sub(Like(x, 1), hn::Div(Like(x, 2), hn::Add(growth, Like(x, 1))));
  return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(size, Like(x, 0.625)), small, large), x);
}
HWY_INLINE Vec<double> Tanh(Vec<double> x) { return sleef::Tanh(x); }

HWY_INLINE Vec<float> Erf(Vec<float> x) {
  const Vec<float> size = AtMost(hn::Abs(x), 4);
  const Vec<float> series =
      Polynomial(hn::Mul(size, size), 7.88912294e-05, -0.000802084222, 0.00518953567, -0.0268544443,
                 0.112836003, -0.37612626, 0.128379166);
  const Vec<float> small = hn::MulAdd(series, size, size);
  const Vec<float> log2_of_rest =
      Polynomial(size, 0.00021250383, -0.00369578064, 0.0292747766, -0.144102141, -0.925972521,
                 -1.6228652, -0.00126840163);
  const Vec<float> large =
      hn::Sub(Like(x, 1), QuickExp(hn::Mul(log2_of_rest, Like(x, std::numbers::ln2))));
  return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(size, Like(x, 1)), small, large), x);
}
HWY_INLINE Vec<double> Erf(Vec<double> x) { return sleef::Erf(x); }

// The normal distribution's cumulative function, within 1e-7. One polynomial gives the logarithm of
// its tail, and is fitted closely only where that is large.
HWY_INLINE Vec<float> NormalCdf(Vec<float> x) {
  const Vec<float> size = hn::Abs(x);
  const Vec<float> log2_of_tail =
      Polynomial(size, -2.83491272e-06, 3.937769e-05, -0.00018618023, -0.000136936389,
                 0.00706342002, -0.0524961799, -0.45920819, -1.15110517, -1);
  const Vec<float> bounded = AtLeast(log2_of_tail, -127);
  const Vec<float> shifted = hn::Add(bounded, Like(x, kRoundingShift));
  const Vec<float> rest = hn::Sub(bounded, hn::Sub(shifted, Like(x, kRoundingShift)));
  const Vec<float> near_one =  // NOLINTNEXTLINE(modernize-use-std-numbers): it is a fit.
      Polynomial(rest, 0.00132647273, 0.00967151299, 0.0555073358, 0.240222424, 0.693147004, 1);
  const Vec<float> tail = hn::Mul(near_one, PowerOfTwo(shifted));
  return hn::IfThenElse(hn::Lt(x, Like(x, 0)), tail, hn::Sub(Like(x, 1), tail));
}
HWY_INLINE Vec<double> NormalCdf(Vec<double> x) {
  return Polynomial(Erf(hn::Mul(x, Like(x, 1 / std::numbers::sqrt2))), 0.5, 0.5);
}

// x is 2^n (1 + f), with 1 + f within a factor of root 2 of 1.
HWY_INLINE Vec<float> Log(Vec<float> x) {
  const Tag<float> floats;
  const Tag<int32_t> integers;
  const auto tiny = hn::Lt(x, Splat(std::numeric_limits<float>::min()));
  const auto bits = hn::BitCast(integers, hn::IfThenElse(tiny, hn::Mul(x, Like(x, 0x1p24)), x));
  const auto exponent = hn::ShiftRight<23>(hn::Sub(bits, hn::Set(integers, 0x3F35'04F3)));
  const Vec<float> f =
      hn::Sub(hn::BitCast(floats, hn::Sub(bits, hn::ShiftLeft<23>(exponent))), Like(x, 1));
  const Vec<float> n =
      hn::Sub(hn::ConvertTo(floats, exponent), hn::IfThenElseZero(tiny, Like(x, 24)));
  const Vec<float> series = Polynomial(f, -0.0763449669, 0.127615765, -0.131601825, 0.142017573,
                                       -0.166233569, 0.200012267, -0.250008196, 0.333333313, -0.5);
  const Vec<float> log =
      hn::MulAdd(n, Like(x, std::numbers::ln2), hn::MulAdd(hn::Mul(f, f), series, f));
  const Vec<float> outside =
      hn::IfThenElse(hn::Eq(x, Like(x, 0)), Splat(-kInfinity<float>), hn::NaN(floats));
  const Vec<float> positive = hn::IfThenElse(hn::Lt(x, Splat(kInfinity<float>)), log, x);
  return hn::IfThenElse(hn::Gt(x, Like(x, 0)), positive, outside);
}
HWY_INLINE Vec<double> Log(Vec<double> x) { return sleef::Log(x); }

// numerator / (1 + exp(exponent)).
template <bool kCoarse, typename V>
HWY_INLINE V OverOnePlusExp(V numerator, V exponent) {
  if constexpr (sizeof(LaneOf<V>) == 4) exponent = AtMost(exponent, 89);
  return hn::Div(numerator, hn::Add(QuickExp<kCoarse>(exponent), Like(exponent, 1)));
}

}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
