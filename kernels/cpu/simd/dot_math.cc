#include "kernels/cpu/simd/dot_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/dot_math.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/column_streams-inl.h"
#include "kernels/cpu/simd/register_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {
namespace {

// One pass of some rows of x over some columns.
struct DotPass {
  int64_t top;
  int64_t column;
  int64_t fetch_from;  // In bytes from the start of each column.
  int64_t fetch_step;  // For each cache line read. 0 fetches nothing.
};

template <typename T, int kRows, int kColumns, typename Step>
struct DotSums {
  // A full tile has no register to spare for the quicker way to widen bf16.
  template <typename S>
  static HWY_INLINE Vec<T> LoadWeights(const S* from) {
    if constexpr (std::is_same_v<S, BF16> && kRows * kColumns == kAccumulators && kRows > 2) {
      return ShiftUpBf16(Tag<T>(), reinterpret_cast<const uint16_t*>(from));
    }
    return Whole::Load(from);
  }

  // Whichever side has fewer vectors stays in registers while the other passes through one.
  template <typename S>
  HWY_INLINE void Add(const T* x, int64_t pitch, const std::array<const S*, kColumns>& w,
                      int64_t i) {
    constexpr bool kHoldsWeights = kColumns < kRows;
    constexpr int kHeld = std::min(kRows, kColumns);
    std::array<Vec<T>, kHeld> held;
#pragma GCC unroll 8
    for (int h = 0; h < kHeld; ++h)
      held[h] = kHoldsWeights ? LoadWeights(w[h] + i) : Whole::Load(x + (h * pitch) + i);
#pragma GCC unroll 8
    for (int p = 0; p < kRows * kColumns / kHeld; ++p) {
      const Vec<T> passing =
          kHoldsWeights ? Whole::Load(x + (p * pitch) + i) : LoadWeights(w[p % kColumns] + i);
#pragma GCC unroll 8
      for (int h = 0; h < kHeld; ++h) {
        Vec<T>& sum = sums[kHoldsWeights ? (p * kColumns) + h : (h * kColumns) + p];
        sum = Step::Apply(passing, held[h], sum);
      }
    }
  }

  std::array<Vec<T>, kRows * kColumns> sums;
};

template <typename S, int kRows, int kColumns, typename Step>
HWY_NOINLINE void DotTile(const FewRowProduct& p, const DotPass& pass) {
  using T = Compute<S>;
  constexpr int64_t kLine = kLineBytes / sizeof(S);
  const int64_t pitch = p.x.row_step;
  const int64_t depth = p.w.rows;
  const T* x = static_cast<const T*>(p.x.first) + (pass.top * pitch);
  ColumnStreams<S, kColumns> w(p.w, pass.column);
  DotSums<T, kRows, kColumns, Step> tile;
#pragma GCC unroll 24
  for (int j = 0; j < kRows * kColumns; ++j) tile.sums[j] = Splat<T>(0);
  int64_t i = 0;
  const int64_t step = pass.fetch_step;
  for (int64_t wanted = pass.fetch_from; step > 0 && i <= depth - kLine;
       i += kLine, wanted += step) {
    w.Fetch(wanted);
#pragma GCC unroll 4
    for (int64_t j = 0; j < kLine; j += kLanes<T>) tile.Add(x, pitch, w.start, i + j);
  }
  for (; i <= depth - kLanes<T>; i += kLanes<T>) tile.Add(x, pitch, w.start, i);
  if (std::array<std::array<S, kLanes<T>>, kColumns> tails; i < depth) {
    w.MoveToTails(i, depth, tails);
    tile.Add(x + i, pitch, w.start, 0);
  }
  T* sums = static_cast<T*>(p.sums) + (pass.top * p.pitch);
#pragma GCC unroll 24
  for (int j = 0; j < kRows * kColumns; ++j) {
    if (w.Has(j % kColumns))
      sums[(j / kColumns * p.pitch) + w.ColumnOf(j % kColumns)] += Total(tile.sums[j]);
  }
}

// Takes x in passes of kRows rows, or of as few as kLeastRows.
template <typename S, int kRows, int kColumns, int kLeastRows = kRows, typename Step = FusedStep>
void DotProducts(const FewRowProduct& p) {
  const int64_t passes = CeilDivide(p.x.rows, kRows);
  const int64_t column_bytes = p.w.rows * int64_t{sizeof(S)};
  const int64_t next = passes == 1 ? kNearBytes : p.w.column_step * int64_t{sizeof(S)};
  const int64_t share = column_bytes / passes;
  const int64_t fewest = p.x.rows / passes;
  const int64_t longer_passes = p.x.rows % passes;
  DotPass pass{.fetch_step = p.prefetch ? kLineBytes / passes : 0};
  for (; pass.column < CeilDivide(p.w.columns, kColumns); ++pass.column) {
    pass.top = 0;
    for (int64_t i = 0; i < passes; ++i) {
      // Each pass fetches its share of the next columns, so that memory is never idle.
      pass.fetch_from = next + (i * share);
      const int64_t rows = fewest + (i < longer_passes ? 1 : 0);
      WithConstant<kRows>(rows, [&](auto count) HWY_ATTR {
        DotTile<S, std::max<int>(count, kLeastRows), kColumns, Step>(p, pass);
      });
      pass.top += rows;
    }
  }
}

template <typename S>
void Dot(const FewRowProduct& p) {
  if (p.x.rows == 1) {
    (p.streams > 4 ? DotProducts<S, 1, 8> : DotProducts<S, 1, 4>)(p);
  } else if (p.x.rows == 2) {
    DotProducts<S, 2, 6>(p);
  } else if (p.x.rows % 3 == 0 && p.x.rows % 4 != 0) {
    DotProducts<S, 3, kAccumulators / 3>(p);
  } else {
    DotProducts<S, 4, kAccumulators / 4, 2>(p);
  }
}

MultiplyFewRows PairedRowTable() { return DotProducts<float, 1, 4, 1, PairStep>; }

MultiplyFewRows DotTable(DType weights) {
  return WithFloatType(weights, []<typename S>(S) -> MultiplyFewRows { return Dot<S>; });
}

}  // namespace
}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kjudge {
HWY_EXPORT(DotTable);
HWY_EXPORT(PairedRowTable);
MultiplyFewRows PairedRowMath() { return HWY_DYNAMIC_DISPATCH(PairedRowTable)(); }
MultiplyFewRows DotMathOf(DType weights) { return HWY_DYNAMIC_DISPATCH(DotTable)(weights); }
}  // namespace kjudge
#endif
