#include "kernels/cpu/simd/row_math.h"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/row_math.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {
namespace {

constexpr float kLowest = -std::numeric_limits<float>::infinity();

float Largest(const float* x, int64_t count) {
  Vector largest = Splat(kLowest);
  ForEachVector(count, [&](auto lanes, int64_t i)
                           HWY_ATTR { largest = hn::Max(largest, lanes.Load(x + i, kLowest)); });
  return hn::GetLane(hn::MaxOfLanes(kFloats, largest));
}

float Exponentials(const float* x, float shift, float* out, int64_t count) {
  Vector total = Splat(0);
  ForEachVector(count, [&](auto lanes, int64_t i) HWY_ATTR {
    const Vector e = ExpOfNegative(hn::Sub(lanes.Load(x + i, kLowest), Splat(shift)));
    total = hn::Add(total, e);
    lanes.Store(e, out + i);
  });
  return Total(total);
}

void Scale(float* x, float factor, int64_t count) {
  ForEachVector(count, [=](auto lanes, int64_t i) HWY_ATTR {
    lanes.Store(hn::Mul(lanes.Load(x + i), Splat(factor)), x + i);
  });
}

Moments MomentsAbout(const float* x, float centre, int64_t count) {
  Vector first = Splat(0);
  Vector second = first;
  ForEachVector(count, [&](auto lanes, int64_t i) HWY_ATTR {
    const Vector deviation = hn::Sub(lanes.Load(x + i, centre), Splat(centre));
    first = hn::Add(first, deviation);
    second = hn::MulAdd(deviation, deviation, second);
  });
  return {Total(first), Total(second)};
}

void Normalise(const float* x, Normalisation by, const float* weight, const float* bias, float* out,
               int64_t count) {
  ForEachVector(count, [=](auto lanes, int64_t i) HWY_ATTR {
    const Vector deviation =
        hn::Sub(hn::Sub(lanes.Load(x + i), Splat(by.centre)), Splat(by.residual));
    const Vector scaled = hn::Mul(deviation, Splat(by.scale));
    lanes.Store(hn::MulAdd(scaled, lanes.Load(weight + i), lanes.Load(bias + i)), out + i);
  });
}

RowMath Table() {
  return {.largest = Largest,
          .exponentials = Exponentials,
          .scale = Scale,
          .moments = MomentsAbout,
          .normalise = Normalise};
}

}  // namespace
}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kjudge {
HWY_EXPORT(Table);
RowMath BestRowMath() { return HWY_DYNAMIC_DISPATCH(Table)(); }
}  // namespace kjudge
#endif
