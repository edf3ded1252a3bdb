#include "kernels/cpu/simd/woven_math.h"

#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/woven_math.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/column_streams-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {
namespace {

constexpr int64_t kWovenLanes = kLanes<float>;

// kVectors vectors hold kRun consecutive elements of every row.
template <int kRunLength, int kVectorCount>
struct Weaving {
  static constexpr int kRun = kRunLength;
  static constexpr int kVectors = kVectorCount;
  static constexpr int64_t kRows = kVectors * kWovenLanes / kRun;
  // Widening bf16 takes one more register.
  template <typename S>
  static constexpr int kColumns = std::clamp(
      (kAccumulators - (std::is_same_v<S, BF16> && kVectors == 3 ? 1 : 0)) / kVectors, 1, 8);
};

// Calls use(Weaving) with the smallest that has room for the rows.
template <typename Use>
void WithWeaving(int64_t rows, const Use& use) {
  const auto fits = [&]<typename W>(W) {
    if constexpr (W::kRun <= kWovenLanes && W::kRows <= kMostFewRows) {
      if (rows <= W::kRows) use(W());
      return rows <= W::kRows;
    }
    return false;
  };
  if (fits(Weaving<4, 1>()) || fits(Weaving<4, 2>()) || fits(Weaving<4, 3>()) ||
      fits(Weaving<2, 2>()) || fits(Weaving<2, 3>())) {
    return;
  }
  use(Weaving<1, kMostFewRows / kWovenLanes>());
}

// Fills a vector with copies of a run of weights.
template <int kRun, typename S>
HWY_INLINE Vec<float> Repeated(const S* run) {
  if constexpr (std::is_same_v<S, float> && kRun == 4) {
    return hn::LoadDup128(Tag<float>(), run);
  } else if constexpr (std::is_same_v<S, float> || kConvertsF16) {
    // The run as one word. As a float, the compiler broadcasts it straight from memory.
    constexpr size_t kBytes = kRun * sizeof(S);
    using Word =
        std::conditional_t<kBytes == 8, double, std::conditional_t<kBytes == 4, float, uint16_t>>;
    Word word = 0;
    std::memcpy(&word, run, sizeof(word));
    if constexpr (std::is_same_v<S, float>) {
      return hn::BitCast(Tag<float>(), Splat(word));
    } else if constexpr (std::is_same_v<S, BF16>) {
      const auto halves = hn::BitCast(Tag<uint16_t>(), Splat(word));
      return hn::BitCast(Tag<float>(), InterleaveLower(Splat<uint16_t>(0), halves));
    } else {
      const auto half_width = hn::Set(hn::Half<Tag<Word>>(), word);
      return hn::PromoteTo(Tag<float>(),
                           hn::BitCast(hn::Rebind<hwy::float16_t, Tag<float>>(), half_width));
    }
  } else {
    std::array<S, kWovenLanes> lanes;
    for (int64_t i = 0; i < kWovenLanes; ++i) lanes[i] = run[i % kRun];
    return Whole::Load(lanes.data());
  }
}

void Weave(const Tile& x, void* destination) {
  WithWeaving(x.rows, [x, destination]<typename W>(W) {
    auto* to = static_cast<float*>(destination);
    const auto* from = static_cast<const float*>(x.first);
    for (int64_t i = 0; i < x.columns; i += W::kRun) {
#pragma GCC unroll 16
      for (int64_t row = 0; row < W::kRows; ++row) {  // Spare rows repeat the last.
        std::memcpy(to + (i * W::kRows) + (row * W::kRun),
                    from + (std::min(row, x.rows - 1) * x.row_step) + i, W::kRun * sizeof(float));
      }
    }
  });
}

template <typename S, typename W>
HWY_NOINLINE void WovenTile(const FewRowProduct& p, int64_t column) {
  constexpr int64_t kLine = kLineBytes / sizeof(S);
  constexpr int kColumns = W::template kColumns<S>;
  const auto* x = static_cast<const float*>(p.x.first);
  const int64_t depth = p.w.rows;
  ColumnStreams<S, kColumns> w(p.w, column);
  std::array<Vec<float>, kColumns * W::kVectors> sums;
#pragma GCC unroll 24
  for (int j = 0; j < kColumns * W::kVectors; ++j) sums[j] = Splat(0.0F);
  const auto add = [&](int64_t i) HWY_ATTR {
    std::array<Vec<float>, W::kVectors> rows;
#pragma GCC unroll 16
    for (int v = 0; v < W::kVectors; ++v) rows[v] = Whole::Load(x + (v * kWovenLanes));
    x += W::kVectors * kWovenLanes;
#pragma GCC unroll 8
    for (int c = 0; c < kColumns; ++c) {
      const Vec<float> weights = Repeated<W::kRun>(w.start[c] + i);
#pragma GCC unroll 16
      for (int v = 0; v < W::kVectors; ++v)
        sums[(c * W::kVectors) + v] = hn::MulAdd(weights, rows[v], sums[(c * W::kVectors) + v]);
    }
  };
  int64_t i = 0;
  for (const bool prefetch = p.prefetch; prefetch && i <= depth - kLine;) {
    w.Fetch((i * int64_t{sizeof(S)}) + kNearBytes);
#pragma GCC unroll 2
    for (int j = 0; j < kLine / W::kRun; ++j, i += W::kRun) add(i);
  }
  for (; i <= depth - W::kRun; i += W::kRun) add(i);
  if (std::array<std::array<S, W::kRun>, kColumns> tails; i < depth) {
    w.MoveToTails(i, depth, tails);
    add(0);
  }
  std::array<float, kColumns * W::kRows * W::kRun> lanes;
#pragma GCC unroll 24
  for (int j = 0; j < kColumns * W::kVectors; ++j) Whole::Store(sums[j], &lanes[j * kWovenLanes]);
  for (int c = 0; c < kColumns && w.Has(c); ++c) {
    for (int64_t row = 0; row < p.x.rows; ++row) {
      const float* run = &lanes[((c * W::kRows) + row) * W::kRun];
      static_cast<float*>(p.sums)[(row * p.pitch) + w.ColumnOf(c)] +=
          std::reduce(run, run + W::kRun);
    }
  }
}

template <typename S>
void MultiplyWoven(const FewRowProduct& p) {
  WithWeaving(p.x.rows, [&p]<typename W>(W) {
    for (int64_t column = 0; column < CeilDivide(p.w.columns, W::template kColumns<S>); ++column)
      WovenTile<S, W>(p, column);
  });
}

WovenMath WovenTable(DType weights) {
  if (weights == DType::kF32) return {Weave, MultiplyWoven<float>};
  return {Weave, weights == DType::kF16 ? MultiplyWoven<F16> : MultiplyWoven<BF16>};
}

}  // namespace
}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kjudge {
HWY_EXPORT(WovenTable);
WovenMath WovenMathOf(DType weights) { return HWY_DYNAMIC_DISPATCH(WovenTable)(weights); }
}  // namespace kjudge
#endif
