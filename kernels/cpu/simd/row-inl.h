// Included once for each instruction set, so it has Highway's toggling guard.
#if defined(KJUDGE_SIMD_ROW_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef KJUDGE_SIMD_ROW_INL_H_
#undef KJUDGE_SIMD_ROW_INL_H_
#else
#define KJUDGE_SIMD_ROW_INL_H_
#endif

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {

// Where the totals of stretches of T are added up.
template <typename T>
using Wider = std::conditional_t<std::is_same_v<T, float>, double, long double>;

// Calls step(lanes, i, chain) for each vector from `begin` to `end`. Running sums kept apart by
// `chain` hide each other's latency.
constexpr int kChains = 4;
template <typename T, typename Step>
HWY_INLINE void ForEachVectorInChains(int64_t begin, int64_t end, const Step& step) {
  int64_t i = begin;
  for (; i <= end - (kChains * kLanes<T>); i += kChains * kLanes<T>) {
#pragma GCC unroll 4
    for (int chain = 0; chain < kChains; ++chain) step(Whole{}, i + (chain * kLanes<T>), chain);
  }
  ForEachVector<T>(end - i, [&](auto lanes, int64_t j) HWY_ATTR { step(lanes, i + j, 0); });
}

template <typename T>
using Chains = std::array<Vec<T>, kChains>;

template <typename T>
HWY_INLINE Chains<T> ChainsOf(T value) {
  return {Splat(value), Splat(value), Splat(value), Splat(value)};
}

template <typename T>
HWY_INLINE T TotalOf(const Chains<T>& chains) {
  return Total(hn::Add(hn::Add(chains[0], chains[1]), hn::Add(chains[2], chains[3])));
}

template <typename T>
constexpr int64_t kRowStretch = 32 * kChains * kLanes<T>;

// The sum of term(lanes, i) over a row, which stays accurate however long the row is.
template <typename T, typename Term>
HWY_INLINE Wider<T> SumOverRow(int64_t width, const Term& term) {
  Wider<T> total = 0;
  for (int64_t begin = 0; begin < width; begin += kRowStretch<T>) {
    Chains<T> sums = ChainsOf<T>(0);
    ForEachVectorInChains<T>(begin, std::min(width, begin + kRowStretch<T>),
                             [&](auto lanes, int64_t i, int chain) HWY_ATTR {
                               sums[chain] =
                                   hn::Add(sums[chain], lanes.Or(term(lanes, i), Splat<T>(0)));
                             });
    total += TotalOf<T>(sums);
  }
  return total;
}

// It may or may not skip NaN.
template <typename S>
HWY_INLINE Compute<S> LargestInRow(const S* x, int64_t width) {
  using T = Compute<S>;
  Chains<T> largest = ChainsOf(-kInfinity<T>);
  ForEachVectorInChains<T>(0, width, [&](auto lanes, int64_t i, int chain) HWY_ATTR {
    largest[chain] = hn::Max(largest[chain], lanes.Or(lanes.Load(x + i), Splat(-kInfinity<T>)));
  });
  return hn::GetLane(hn::MaxOfLanes(
      Tag<T>(), hn::Max(hn::Max(largest[0], largest[1]), hn::Max(largest[2], largest[3]))));
}

}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
