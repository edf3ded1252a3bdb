// Included once for each instruction set, so it has Highway's toggling guard.
#if defined(KJUDGE_SIMD_SLEEF_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef KJUDGE_SIMD_SLEEF_INL_H_
#undef KJUDGE_SIMD_SLEEF_INL_H_
#else
#define KJUDGE_SIMD_SLEEF_INL_H_
#endif

#include <cmath>

#include "kernels/cpu/simd/vector-inl.h"

// SLEEF's functions on Highway's vectors, to 1 ULP. Its header declares only those of the
// instruction set that the whole file is compiled for, so they are declared here.
#undef KJ_SLEEF_FLOAT
#undef KJ_SLEEF_DOUBLE
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
#define KJ_SLEEF_FLOAT(name) Sleef_##name##f16_u10avx512f
#define KJ_SLEEF_DOUBLE(name) Sleef_##name##d8_u10avx512f
#elif HWY_TARGET == HWY_AVX2
#define KJ_SLEEF_FLOAT(name) Sleef_##name##f8_u10avx2
#define KJ_SLEEF_DOUBLE(name) Sleef_##name##d4_u10avx2
#elif HWY_TARGET == HWY_SSE4
#define KJ_SLEEF_FLOAT(name) Sleef_##name##f4_u10sse4
#define KJ_SLEEF_DOUBLE(name) Sleef_##name##d2_u10sse4
#endif

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE::sleef {

#undef KJ_SLEEF_UNARY
#ifdef KJ_SLEEF_FLOAT
using RawFloats = decltype(Vec<float>().raw);
using RawDoubles = decltype(Vec<double>().raw);

#define KJ_SLEEF_UNARY(Name, name)                                                   \
  extern "C" RawFloats KJ_SLEEF_FLOAT(name)(RawFloats);                              \
  extern "C" RawDoubles KJ_SLEEF_DOUBLE(name)(RawDoubles);                           \
  HWY_INLINE Vec<float> Name(Vec<float> x) { return {KJ_SLEEF_FLOAT(name)(x.raw)}; } \
  HWY_INLINE Vec<double> Name(Vec<double> x) { return {KJ_SLEEF_DOUBLE(name)(x.raw)}; }

extern "C" RawFloats KJ_SLEEF_FLOAT(pow)(RawFloats, RawFloats);
extern "C" RawDoubles KJ_SLEEF_DOUBLE(pow)(RawDoubles, RawDoubles);
HWY_INLINE Vec<float> Pow(Vec<float> x, Vec<float> y) {
  return {KJ_SLEEF_FLOAT(pow)(x.raw, y.raw)};
}
HWY_INLINE Vec<double> Pow(Vec<double> x, Vec<double> y) {
  return {KJ_SLEEF_DOUBLE(pow)(x.raw, y.raw)};
}
#else
#define KJ_SLEEF_UNARY(Name, name)                                          \
  template <typename V>                                                     \
  HWY_INLINE V Name(V x) {                                                  \
    return EachLane(x, x, [](auto lane, auto) { return std::name(lane); }); \
  }

template <typename V>
HWY_INLINE V Pow(V x, V y) {
  return EachLane(x, y, [](auto base, auto exponent) { return std::pow(base, exponent); });
}
#endif

KJ_SLEEF_UNARY(Exp, exp)
KJ_SLEEF_UNARY(Log, log)
KJ_SLEEF_UNARY(Sin, sin)
KJ_SLEEF_UNARY(Cos, cos)
KJ_SLEEF_UNARY(Tanh, tanh)
KJ_SLEEF_UNARY(Erf, erf)

}  // namespace kjudge::HWY_NAMESPACE::sleef
HWY_AFTER_NAMESPACE();

#endif
