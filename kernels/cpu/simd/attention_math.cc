#include "kernels/cpu/simd/attention_math.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/attention_math.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/exponential-inl.h"
#include "kernels/cpu/simd/register_tile-inl.h"
#include "kernels/cpu/simd/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {
namespace {

// The largest starts finite, so that a score of minus infinity weighs 0 and not NaN.
template <typename T>
void Begin(const ScoreBlock& block, int64_t count) {
  std::fill_n(static_cast<T*>(block.largest), count, std::numeric_limits<T>::lowest());
  std::fill_n(static_cast<T*>(block.total), count, 0);
}

// Calls step(place, key) for a column of vectors.
template <typename T, typename Step>
HWY_INLINE void DownPanel(void* panel, int64_t lane, int64_t rows, const Step& step) {
  T* first = static_cast<T*>(panel) + lane;
#pragma GCC unroll 2
  for (int64_t row = 0; row < rows; ++row) step(first + (row * kPanel<T>), row);
}

template <typename T>
HWY_INLINE void ScaleValues(const ScoreBlock& block, int64_t lane, Vec<T> factor) {
  DownPanel<T>(block.values, lane, block.value_depth, [&](T* place, int64_t) HWY_ATTR {
    Whole::Store(hn::Mul(Whole::Load(place), factor), place);
  });
}

template <typename T>
void WeighLanes(const ScoreBlock block, int64_t lane) {
  T* largest = static_cast<T*>(block.largest) + lane;
  T* total = static_cast<T*>(block.total) + lane;
  const Vec<T> scale = Splat(static_cast<T>(block.scale));
  const Vec<T> before = Whole::Load(largest);
  std::array<T, kLanes<T>> visible;
  for (int64_t i = 0; i < kLanes<T>; ++i)
    visible[i] = block.visible != nullptr ? block.visible[lane + i] : block.keys;
  Vec<T> remaining = Whole::Load(visible.data());
  Vec<T> peak = before;
  DownPanel<T>(block.scores, lane, block.keys, [&](T* place, int64_t key) HWY_ATTR {
    Vec<T> score = hn::Mul(Whole::Load(place), scale);
    if (block.added != nullptr) {
      score =
          hn::Add(score, Whole::Load(static_cast<const T*>(block.added) + (key * kPanel<T>)+lane));
    }
    if (block.visible != nullptr) {
      score = hn::IfThenElse(hn::Gt(remaining, Splat<T>(0)), score, Splat(-kInfinity<T>));
      remaining = hn::Sub(remaining, Splat<T>(1));
    }
    peak = hn::Max(peak, score);
    Whole::Store(score, place);
  });
  Vec<T> sum = Splat<T>(0);
  DownPanel<T>(block.scores, lane, block.keys, [&](T* place, int64_t) HWY_ATTR {
    const Vec<T> weight = QuickExp(hn::Sub(Whole::Load(place), peak));
    sum = hn::Add(sum, weight);
    Whole::Store(weight, place);
  });
  const Vec<T> shrink = QuickExp(hn::Sub(before, peak));
  Whole::Store(peak, largest);
  Whole::Store(hn::MulAdd(Whole::Load(total), shrink, sum), total);
  ScaleValues<T>(block, lane, shrink);
}

template <typename T>
void WeighPanel(const ScoreBlock& block) {
  for (int64_t lane = 0; lane < block.queries; lane += kLanes<T>) WeighLanes<T>(block, lane);
}

template <typename T>
HWY_INLINE Vec<T> InverseOrZero(Vec<T> total) {
  return hn::IfThenZeroElse(hn::Eq(total, Splat<T>(0)), hn::Div(Splat<T>(1), total));
}

template <typename T>
void FinishPanel(const ScoreBlock& block) {
  for (int64_t lane = 0; lane < block.queries; lane += kLanes<T>) {
    ScaleValues<T>(block, lane, InverseOrZero<T>(Whole::Load(static_cast<T*>(block.total) + lane)));
  }
}

template <typename T>
HWY_INLINE void ScaleRow(void* row, int64_t count, Vec<T> factor) {
  T* x = static_cast<T*>(row);
  ForEachVector<T>(count, [=](auto lanes, int64_t i)
                              HWY_ATTR { lanes.Store(hn::Mul(lanes.Load(x + i), factor), x + i); });
}

template <typename T>
void WeighRow(const ScoreBlock& block) {
  T* scores = static_cast<T*>(block.scores);
  T& largest = *static_cast<T*>(block.largest);
  T& total = *static_cast<T*>(block.total);
  const int64_t visible = *block.visible;
  ScaleRow<T>(scores, visible, Splat(static_cast<T>(block.scale)));
  if (const T* added = static_cast<const T*>(block.added)) {
    ForEachVector<T>(visible, [=](auto lanes, int64_t i) HWY_ATTR {
      lanes.Store(hn::Add(lanes.Load(scores + i), lanes.Load(added + i)), scores + i);
    });
  }
  const Vec<T> peak = Splat(std::max(largest, LargestInRow(scores, visible)));
  const auto sum = SumOverRow<T>(visible, [&](auto lanes, int64_t i) HWY_ATTR {
    const Vec<T> weight = QuickExp(hn::Sub(lanes.Load(scores + i), peak));
    lanes.Store(weight, scores + i);
    return weight;
  });
  std::fill(scores + visible, scores + block.keys, 0);
  const Vec<T> shrink = QuickExp(hn::Sub(Splat(largest), peak));
  largest = hn::GetLane(peak);
  total = (total * hn::GetLane(shrink)) + sum;
  ScaleRow<T>(block.values, block.value_depth, shrink);
}

template <typename T>
void MergeRow(const ScoreBlock& block, const ScoreBlock& other) {
  T& largest = *static_cast<T*>(block.largest);
  const T other_largest = *static_cast<T*>(other.largest);
  const T peak = std::max(largest, other_largest);
  const Vec<T> own = QuickExp(Splat(std::exchange(largest, peak) - peak));
  const Vec<T> others = QuickExp(Splat(other_largest - peak));
  const auto merge = [&](void* into, const void* from, int64_t count) HWY_ATTR {
    ForEachVector<T>(count, [&](auto lanes, int64_t i) HWY_ATTR {
      T* place = static_cast<T*>(into) + i;
      const Vec<T> added = hn::Mul(lanes.Load(static_cast<const T*>(from) + i), others);
      lanes.Store(hn::MulAdd(lanes.Load(place), own, added), place);
    });
  };
  merge(block.total, other.total, 1);
  merge(block.values, other.values, block.value_depth);
}

template <typename T>
void FinishRow(const ScoreBlock& block) {
  ScaleRow<T>(block.values, block.value_depth,
              InverseOrZero<T>(Splat(*static_cast<T*>(block.total))));
}

template <typename T>
void BiasOfFlags(const void* flags, void* added, int64_t count) {
  const auto* from = static_cast<const uint8_t*>(flags);
  T* to = static_cast<T*>(added);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] = from[i] != 0 ? 0 : -kInfinity<T>;
}

template <typename T>
bool AreFinite(const void* values, int64_t count) {
  const T* x = static_cast<const T*>(values);
  return SumOverRow<T>(count, [=](auto lanes, int64_t i) HWY_ATTR {
           return hn::Mul(lanes.Load(x + i), Splat<T>(0));
         }) == 0;
}

template <typename T>
constexpr AttentionMath kAttentionMath = {WeighPanel<T>,  WeighRow<T>,  MergeRow<T>,
                                          FinishPanel<T>, FinishRow<T>, Begin<T>,
                                          BiasOfFlags<T>, AreFinite<T>};

AttentionMath AttentionTable(DType compute) {
  return compute == DType::kF64 ? kAttentionMath<double> : kAttentionMath<float>;
}

}  // namespace
}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kjudge {
HWY_EXPORT(AttentionTable);
AttentionMath AttentionMathOf(DType compute) {
  return HWY_DYNAMIC_DISPATCH(AttentionTable)(compute);
}
}  // namespace kjudge
#endif
