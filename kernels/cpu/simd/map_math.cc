#include "kernels/cpu/simd/map_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/map_math.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {
namespace {

HWY_INLINE Vector Add(Vector a, Vector b) { return hn::Add(a, b); }
HWY_INLINE Vector Mul(Vector a, Vector b) { return hn::Mul(a, b); }
HWY_INLINE Vector Neg(Vector x) { return hn::Neg(x); }
// Not Max, which would drop NaN.
HWY_INLINE Vector Relu(Vector x) { return hn::IfThenZeroElse(hn::Lt(x, Splat(0)), x); }

// x (1 + tanh u) / 2 is x sigmoid(2u), which does not cancel for negative x.
HWY_INLINE Vector GeluTanh(Vector x) {
  constexpr float kTwiceRootTwoOverPi = 1.5957691216057308F;
  const Vector cubic =
      hn::MulAdd(hn::Mul(x, x), Splat(kTwiceRootTwoOverPi * 0.044715F), Splat(kTwiceRootTwoOverPi));
  const Vector twice_u = hn::Mul(x, cubic);
  const Vector small = ExpOfNegative(hn::Neg(hn::Abs(twice_u)));
  const Vector numerator = hn::IfThenElse(hn::Lt(x, Splat(0)), small, Splat(1));
  return hn::Mul(x, hn::Div(numerator, hn::Add(small, Splat(1))));
}

template <Vector (*kOp)(Vector)>
void Unary(const float* const* inputs, float* out, int64_t count) {
  const float* x = inputs[0];
  ForEachVector(
      count, [=](auto lanes, int64_t i) HWY_ATTR { lanes.Store(kOp(lanes.Load(x + i)), out + i); });
}

template <Vector (*kOp)(Vector, Vector)>
void Binary(const float* const* inputs, float* out, int64_t count) {
  const float* a = inputs[0];
  const float* b = inputs[1];
  ForEachVector(count, [=](auto lanes, int64_t i) HWY_ATTR {
    lanes.Store(kOp(lanes.Load(a + i), lanes.Load(b + i)), out + i);
  });
}

MapMath Table() {
  return {.add = Binary<Add>,
          .mul = Binary<Mul>,
          .neg = Unary<Neg>,
          .relu = Unary<Relu>,
          .gelu_tanh = Unary<GeluTanh>};
}

}  // namespace
}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kjudge {
HWY_EXPORT(Table);
MapMath BestMapMath() { return HWY_DYNAMIC_DISPATCH(Table)(); }
}  // namespace kjudge
#endif
