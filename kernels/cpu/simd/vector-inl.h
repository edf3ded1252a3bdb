// Included once for each instruction set, so it has Highway's toggling guard.
#if defined(KJUDGE_SIMD_VECTOR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef KJUDGE_SIMD_VECTOR_INL_H_
#undef KJUDGE_SIMD_VECTOR_INL_H_
#else
#define KJUDGE_SIMD_VECTOR_INL_H_
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr Floats kFloats;
constexpr size_t kMostLanes = hn::MaxLanes(kFloats);

HWY_INLINE int64_t Lanes() { return static_cast<int64_t>(hn::Lanes(kFloats)); }
HWY_INLINE Vector Splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE float Total(Vector v) { return hn::GetLane(hn::SumOfLanes(kFloats, v)); }

// Loads and stores whole vectors.
struct Whole {
  static HWY_INLINE Vector Load(const float* from, float /*padding*/ = 0) {
    return hn::LoadU(kFloats, from);
  }
  static HWY_INLINE void Store(Vector v, float* to) { hn::StoreU(v, kFloats, to); }
};

// Loads and stores only the first `count` lanes, touching no memory past them.
struct Partial {
  int64_t count;

  HWY_INLINE Vector Load(const float* from, float padding = 0) const {
    std::array<float, kMostLanes> lanes{};
    lanes.fill(padding);
    std::copy_n(from, count, lanes.begin());
    return hn::LoadU(kFloats, lanes.data());
  }
  HWY_INLINE void Store(Vector v, float* to) const {
    std::array<float, kMostLanes> lanes{};
    hn::StoreU(v, kFloats, lanes.data());
    std::copy_n(lanes.begin(), count, to);
  }
};

// Calls step(access, i) for each vector of `count` floats, so that a loop's body is written once
// for its whole vectors and its tail.
template <typename Step>
HWY_INLINE void ForEachVector(int64_t count, const Step& step) {
  int64_t i = 0;
  for (; i <= count - Lanes(); i += Lanes()) step(Whole{}, i);
  if (i < count) step(Partial{count - i}, i);
}

// For x <= 0. Highway's own Exp turns NaN into 0.
HWY_INLINE Vector ExpOfNegative(Vector x) {
  return hn::IfThenElse(hn::Eq(x, x), hn::Exp(kFloats, x), x);
}

}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
