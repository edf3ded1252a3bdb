#include "kernels/cpu/simd/woven_math.h"

#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/woven_math.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/column_streams-inl.h"
#include "kernels/cpu/simd/register_tile-inl.h"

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
  static constexpr int kColumns = std::clamp(kAccumulators / kVectors, 1, 8);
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
template <int kRun>
HWY_INLINE Vec<float> Repeated(const float* run) {
  if constexpr (kRun == 1) {
    return Splat(*run);
  } else if constexpr (kRun == 2) {
    double pair = 0;
    std::memcpy(&pair, run, sizeof(pair));
    return hn::BitCast(Tag<float>(), Splat(pair));
  } else {
    return hn::LoadDup128(Tag<float>(), run);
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

template <typename W, typename Step>
HWY_NOINLINE void WovenTile(const FewRowProduct& p, int64_t column) {
  constexpr int64_t kLine = kLineBytes / sizeof(float);
  constexpr int kColumns = W::kColumns;
  const auto* x = static_cast<const float*>(p.x.first);
  const int64_t depth = p.w.rows;
  ColumnStreams<float, kColumns> w(p.w, column);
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
        sums[(c * W::kVectors) + v] = Step::Apply(weights, rows[v], sums[(c * W::kVectors) + v]);
    }
  };
  int64_t i = 0;
  for (const bool prefetch = p.prefetch; prefetch && i <= depth - kLine;) {
    w.Fetch((i * int64_t{sizeof(float)}) + kNearBytes);
#pragma GCC unroll 4
    for (int j = 0; j < kLine / W::kRun; ++j, i += W::kRun) add(i);
  }
  for (; i <= depth - W::kRun; i += W::kRun) add(i);
  if (std::array<std::array<float, W::kRun>, kColumns> tails; i < depth) {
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

template <typename Step>
void MultiplyWoven(const FewRowProduct& p) {
  WithWeaving(p.x.rows, [&p]<typename W>(W) {
    for (int64_t column = 0; column < CeilDivide(p.w.columns, W::kColumns); ++column)
      WovenTile<W, Step>(p, column);
  });
}

WovenMath WovenTable(bool pairs) {
  if (pairs) return {Weave, MultiplyWoven<PairStep>};
  return {Weave, MultiplyWoven<FusedStep>};
}

}  // namespace
}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kjudge {
HWY_EXPORT(WovenTable);
WovenMath BestWovenMath(bool pairs) { return HWY_DYNAMIC_DISPATCH(WovenTable)(pairs); }
}  // namespace kjudge
#endif
