// Included once for each instruction set, so it has Highway's toggling guard.
#if defined(KJUDGE_SIMD_EXPONENTIAL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef KJUDGE_SIMD_EXPONENTIAL_INL_H_
#undef KJUDGE_SIMD_EXPONENTIAL_INL_H_
#else
#define KJUDGE_SIMD_EXPONENTIAL_INL_H_
#endif

#include <numbers>

#include "kernels/cpu/simd/sleef-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {

// Coefficients run from the highest power down. Those in these files are minimax fits.
template <typename V, typename... Rest>
HWY_INLINE V Polynomial(V x, double highest, Rest... rest) {
  V sum = Like(x, highest);
  ((sum = hn::MulAdd(sum, x, Like(x, rest))), ...);
  return sum;
}

// Keeps NaN. On x86, Min and Max give their second operand when either is one.
template <typename V>
HWY_INLINE V AtLeast(V x, double least) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4) return hn::Max(Like(x, least), x);
  return hn::IfThenElse(hn::Lt(x, Like(x, least)), Like(x, least), x);
}
template <typename V>
HWY_INLINE V AtMost(V x, double most) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4) return hn::Min(Like(x, most), x);
  return hn::IfThenElse(hn::Gt(x, Like(x, most)), Like(x, most), x);
}

// Adding this rounds a float to an integer, and leaves its biased exponent in the lowest bits.
constexpr double kRoundingShift = 0x1.8p23 + 127;

// 2^n, from n + kRoundingShift. It is 0 for n = -127, and infinite for 128.
HWY_INLINE Vec<float> PowerOfTwo(Vec<float> shifted) {
  return hn::BitCast(Tag<float>(), hn::ShiftLeft<23>(hn::BitCast(Tag<uint32_t>(), shifted)));
}

// x - n ln 2, with ln 2 in two parts so that the first product is exact.
HWY_INLINE Vec<float> LessMultipleOfLn2(Vec<float> x, Vec<float> n) {
  constexpr double kHigh = 355.0 / 512;
  const Vec<float> rough = hn::NegMulAdd(n, Like(x, kHigh), x);
  return hn::NegMulAdd(n, Like(x, std::numbers::ln2 - kHigh), rough);
}

// For x <= 89. It is 0 below -87.7 and infinite above 88.4, which suits sigmoids and softmax.
// The coarse one is good to 1.1e-4.
template <bool kCoarse = false>
HWY_INLINE Vec<float> QuickExp(Vec<float> x) {
  x = AtLeast(x, -88);
  const Vec<float> shifted = hn::MulAdd(x, Like(x, std::numbers::log2e), Like(x, kRoundingShift));
  const Vec<float> n = hn::Sub(shifted, Like(x, kRoundingShift));
  if constexpr (kCoarse) {
    const Vec<float> r = hn::MulSub(x, Like(x, std::numbers::log2e), n);
    // NOLINTNEXTLINE(modernize-use-std-numbers): the fit is better than the series.
    return hn::Mul(Polynomial(r, 0.0550089292, 0.242210954, 0.693282902, 1), PowerOfTwo(shifted));
  }
  const Vec<float> near_one = Polynomial(LessMultipleOfLn2(x, n), 0.00831252057, 0.0418901555,
                                         0.166671142, 0.499992311, 1, 1);
  return hn::Mul(near_one, PowerOfTwo(shifted));
}
template <bool kCoarse = false>
HWY_INLINE Vec<double> QuickExp(Vec<double> x) {
  return sleef::Exp(x);
}

// Over the whole range. It scales in two steps, to reach denormals and the largest floats.
HWY_INLINE Vec<float> Exp(Vec<float> x) {
  x = AtMost(AtLeast(x, -105), 89);
  const Vec<float> shift = Like(x, kRoundingShift);
  const Vec<float> shifted = hn::MulAdd(x, Like(x, std::numbers::log2e), shift);
  const Vec<float> n = hn::Sub(shifted, shift);
  const Vec<float> half = hn::MulAdd(n, Like(x, 0.5), shift);
  const Vec<float> near_one = Polynomial(LessMultipleOfLn2(x, n), 0.00138145988, 0.00836871658,
                                         0.041668389, 0.166665211, 0.49999994, 1, 1);
  const Vec<float> rest = hn::Sub(shifted, hn::Sub(half, shift));
  return hn::Mul(hn::Mul(near_one, PowerOfTwo(half)), PowerOfTwo(rest));
}
HWY_INLINE Vec<double> Exp(Vec<double> x) { return sleef::Exp(x); }

}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
