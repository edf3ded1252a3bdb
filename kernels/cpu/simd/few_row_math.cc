#include "kernels/cpu/simd/few_row_math.h"

#include "kernels/core/checked_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/few_row_math.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/register_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {
namespace {

// Transposed weights: each output is a dot product of two contiguous runs.

// Where the weights that are wanted next are, in bytes from those being read.
struct Lookahead {
  int64_t bytes = 0;
  int64_t advance = 0;  // For each cache line read. 0 fetches nothing.
};

template <typename S>
struct DotBlock {
  const Compute<S>* x;
  int64_t x_pitch;
  const S* w;
  int64_t w_pitch;
  int64_t columns;
  int64_t depth;
  Compute<S>* sums;
  int64_t pitch;
  Lookahead ahead;
};

template <typename S, int kRows, int kColumns>
HWY_NOINLINE void DotTile(const DotBlock<S>& block) {
  using T = Compute<S>;
  constexpr int64_t kLine = std::max<int64_t>(kLineBytes / sizeof(S), kLanes<T>);
  const T* x = block.x;
  const int64_t x_pitch = block.x_pitch;
  const int64_t depth = block.depth;
  std::array<const S*, kColumns> w;  // Past the last column, that one is read again.
  std::array<Vec<T>, kRows * kColumns> sums;
#pragma GCC unroll 8
  for (int c = 0; c < kColumns; ++c)
    w[c] = block.w + (std::min<int64_t>(c, block.columns - 1) * block.w_pitch);
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kColumns; ++i) sums[i] = Splat<T>(0);

  const auto step = [&](auto lanes, int64_t i) HWY_ATTR {
    // Whichever side has fewer vectors stays in registers while the other passes through one.
    constexpr bool kHoldsWeights = kColumns < kRows;
    constexpr int kHeld = std::min(kRows, kColumns);
    std::array<Vec<T>, kHeld> held;
#pragma GCC unroll 8
    for (int h = 0; h < kHeld; ++h)
      held[h] = kHoldsWeights ? lanes.Load(w[h] + i) : Whole::Load(x + (h * x_pitch) + i);
#pragma GCC unroll 8
    for (int p = 0; p < kRows * kColumns / kHeld; ++p) {
      const Vec<T> passing =
          kHoldsWeights ? Whole::Load(x + (p * x_pitch) + i) : lanes.Load(w[p % kColumns] + i);
#pragma GCC unroll 8
      for (int h = 0; h < kHeld; ++h) {
        Vec<T>& sum = sums[kHoldsWeights ? (p * kColumns) + h : (h * kColumns) + p];
        sum = hn::MulAdd(passing, held[h], sum);
      }
    }
  };
  int64_t i = 0;
  const int64_t advance = block.ahead.advance;
  for (int64_t wanted = block.ahead.bytes; advance > 0 && i <= depth - kLine; wanted += advance) {
#pragma GCC unroll 8
    for (int c = 0; c < kColumns; ++c) Prefetch(w[c], wanted);
#pragma GCC unroll 4
    for (int64_t j = 0; j < kLine; j += kLanes<T>) step(Whole{}, i + j);
    i += kLine;
  }
  for (; i <= depth - kLanes<T>; i += kLanes<T>) step(Whole{}, i);
  if (i < depth) {
    // Padded in one place, since a call among the running sums would spill them all.
    std::array<std::array<S, kLanes<T>>, kColumns> tails{};
#pragma GCC unroll 8
    for (int c = 0; c < kColumns; ++c) {
      for (int64_t j = 0; j < kLanes<T> - 1; ++j) tails[c][j] = i + j < depth ? w[c][i + j] : S{};
      w[c] = tails[c].data();
    }
    x += i;
    step(Whole{}, 0);
  }
#pragma GCC unroll 24
  for (int j = 0; j < kRows * kColumns; ++j) {
    if (j % kColumns < block.columns)
      block.sums[(j / kColumns * block.pitch) + (j % kColumns)] += Total(sums[j]);
  }
}

// Takes x in passes of at most kRows rows, over kColumns columns at a time.
template <typename S, int kRows, int kColumns>
void DotProducts(const FewRowProduct& p) {
  using T = Compute<S>;
  constexpr int64_t kBytes = sizeof(S);
  constexpr int64_t kGroup = 8 * kColumns;  // The columns that share a stretch of x.
  const int64_t passes = CeilDivide(p.x.rows, kRows);
  const int64_t k = p.w.rows;
  const int64_t most = std::max<int64_t>(p.tiling.x_bytes / (p.x.rows * sizeof(T)), 64);
  const int64_t stretch = RoundUp(CeilDivide(k, CeilDivide(k, most)), 32);
  DotBlock<S> block{.x_pitch = p.x.row_step, .w_pitch = p.w.column_step, .pitch = p.pitch};
  block.ahead.advance = p.tiling.prefetch ? kLineBytes / passes : 0;
  const auto visit = [&](int64_t column, int64_t from, int64_t next_bytes) HWY_ATTR {
    block.w = static_cast<const S*>(p.w.first) + (column * block.w_pitch) + from;
    block.columns = std::min<int64_t>(kColumns, p.w.columns - column);
    block.depth = std::min(stretch, k - from);
    for (int64_t pass = 0, top = 0; pass < passes; ++pass) {
      const int64_t rows = (p.x.rows - top + passes - pass - 1) / (passes - pass);
      block.x = static_cast<const T*>(p.x.first) + (top * block.x_pitch) + from;
      block.sums = static_cast<T*>(p.sums) + (top * p.pitch) + column;
      // Each pass fetches its share, so that memory is never idle.
      block.ahead.bytes =
          next_bytes + (pass * block.ahead.advance * block.depth * kBytes / kLineBytes);
      WithConstant<kRows>(rows, [&](auto count) HWY_ATTR {
        DotTile<S, std::max<int>(count, std::min(kRows, 2)), kColumns>(block);
      });
      top += rows;
    }
  };
  for (int64_t first = 0; first < p.w.columns; first += kGroup) {
    const int64_t end = std::min(first + kGroup, p.w.columns);
    for (int64_t from = 0; from < k; from += stretch) {
      const bool last = from + stretch >= k;
      for (int64_t column = first; column < end; column += kColumns) {
        int64_t next = kColumns * block.w_pitch;
        if (column + kColumns >= end)
          next = last ? next - from : ((first - column) * block.w_pitch) + stretch;
        visit(column, from, next * kBytes);
      }
    }
  }
}

template <typename S>
void Transposed(const FewRowProduct& p) {
  if (p.x.rows == 1) {
    (p.tiling.streams > 4 ? DotProducts<S, 1, 8> : DotProducts<S, 1, 4>)(p);
  } else if (p.x.rows % 3 == 0 && p.x.rows % 4 != 0) {
    DotProducts<S, 3, kAccumulators / 3>(p);
  } else if (p.x.rows == 2) {
    DotProducts<S, 2, 4>(p);
  } else {
    DotProducts<S, 4, kAccumulators / 4>(p);
  }
}

// Plain weights: a slab of their rows is scaled and added across the outputs.

template <typename S>
struct Slab {
  const Compute<S>* x;
  int64_t x_pitch;
  const S* w;
  int64_t w_pitch;
  int64_t depth;
  Compute<S>* sums;
  int64_t pitch;
};

template <typename S, int kRows, int kVectors, typename Lanes = Whole>
HWY_INLINE void SlabTile(const Slab<S>& slab, int64_t top, int64_t column, Lanes last = {}) {
  RegisterTile<Compute<S>, kRows, kVectors> tile;
  const Compute<S>* x = slab.x + (top * slab.x_pitch);
  for (int64_t i = 0; i < slab.depth; ++i)
    tile.AddProduct(x + i, slab.x_pitch, slab.w + (i * slab.w_pitch) + column, last);
  tile.AddTo(slab.sums + (top * slab.pitch) + column, slab.pitch);
}

template <typename S>
HWY_NOINLINE void SlabEdge(const Slab<S> slab, int64_t rows, int64_t column, int64_t columns) {
  using T = Compute<S>;
  for (; column <= columns - kLanes<T>; column += kLanes<T>) {
    int64_t top = 0;
    for (; top <= rows - 4; top += 4) SlabTile<S, 4, 1>(slab, top, column);
    for (; top < rows; ++top) SlabTile<S, 1, 1>(slab, top, column);
  }
  for (int64_t top = 0; column < columns && top < rows; ++top)
    SlabTile<S, 1, 1>(slab, top, column, Partial{columns - column});
}

// Takes x in passes of kRows rows or one fewer.
template <typename S, int kRows, int kVectors>
void SlabProducts(const FewRowProduct& p) {
  using T = Compute<S>;
  constexpr int64_t kWidth = kVectors * kLanes<T>;
  const int64_t rows = p.x.rows;
  const int64_t columns = p.w.columns;
  const int64_t passes = CeilDivide(rows, kRows);
  const int64_t full_passes = rows - (passes * (kRows - 1));
  const int64_t row_bytes = p.w.row_step * int64_t{sizeof(S)};
  const bool prefetch = p.tiling.prefetch;
  for (int64_t from = 0; from < p.w.rows; from += p.tiling.slab_rows) {
    const Slab<S> slab{static_cast<const T*>(p.x.first) + from,
                       p.x.row_step,
                       static_cast<const S*>(p.w.first) + (from * p.w.row_step),
                       p.w.row_step,
                       std::min(p.tiling.slab_rows, p.w.rows - from),
                       static_cast<T*>(p.sums),
                       p.pitch};
    int64_t column = 0;
    for (int64_t fetched = 0; column <= columns - kWidth; column += kWidth) {
      for (; prefetch && fetched < (column + kWidth) * int64_t{sizeof(S)}; fetched += kLineBytes) {
        for (int64_t i = 0; i < slab.depth; ++i)
          Prefetch<2>(slab.w, ((slab.depth + i) * row_bytes) + fetched);
      }
      int64_t top = 0;
      for (; top < full_passes * kRows; top += kRows)
        SlabTile<S, kRows, kVectors>(slab, top, column);
      if constexpr (kRows > 3) {
        for (; top < rows; top += kRows - 1) SlabTile<S, kRows - 1, kVectors>(slab, top, column);
      }
    }
    if (column < columns) SlabEdge(slab, rows, column, columns);
  }
}

template <typename S>
void Plain(const FewRowProduct& p) {
  const int64_t rows = CeilDivide(p.x.rows, CeilDivide(p.x.rows, kTileRows));
  WithConstant<kTileRows>(rows, [&](auto count) HWY_ATTR {
    constexpr int kRows = count;
    SlabProducts<S, kRows, kRows == 1 ? 8 : std::min(kAccumulators / kRows, 4)>(p);
  });
}

FewRowMath FewRowTable(DType weights) {
  return WithFloatType(weights, []<typename S>(S) { return FewRowMath{Plain<S>, Transposed<S>}; });
}

}  // namespace
}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kjudge {
HWY_EXPORT(FewRowTable);
FewRowMath FewRowMathOf(DType weights) { return HWY_DYNAMIC_DISPATCH(FewRowTable)(weights); }
}  // namespace kjudge
#endif
