#include "kernels/cpu/simd/slab_math.h"

#include "kernels/base/checked_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/slab_math.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/register_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {
namespace {

// A slab of the weights' rows is scaled and added across the outputs.

template <typename S>
struct Slab {
  const Compute<S>* x;
  int64_t x_pitch;
  int64_t x_step;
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
    tile.AddProduct(x + (i * slab.x_step), slab.x_pitch, slab.w + (i * slab.w_pitch) + column,
                    last);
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

// Fetches the next slab in memory's order, a share with each tile.
struct RowFetcher {
  const void* base;
  int64_t pitch;  // All four are in bytes.
  int64_t width;
  int64_t row;
  int64_t column = 0;

  HWY_INLINE void Fetch(int64_t bytes) {
    for (; bytes > 0; bytes -= kLineBytes) {
      Prefetch<2>(base, row + column);
      column += kLineBytes;
      if (column < width) continue;
      column = 0;
      row += pitch;
    }
  }
};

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
  const bool prefetch = p.prefetch;
  // Left to the CPU's own prefetching, a slab's rows are far apart, so that the next slab continues
  // each of them in memory.
  const int64_t slabs = CeilDivide(p.w.rows, p.streams);
  const int64_t apart = prefetch ? 1 : slabs;
  for (int64_t index = 0; index < slabs; ++index) {
    const int64_t from = prefetch ? index * p.streams : index;
    const Slab<S> slab{static_cast<const T*>(p.x.first) + from,
                       p.x.row_step,
                       apart,
                       static_cast<const S*>(p.w.first) + (from * p.w.row_step),
                       p.w.row_step * apart,
                       std::min(p.streams, CeilDivide(p.w.rows - from, apart)),
                       static_cast<T*>(p.sums),
                       p.pitch};
    int64_t column = 0;
    RowFetcher next{slab.w, row_bytes, columns * int64_t{sizeof(S)}, slab.depth * row_bytes};
    for (; column <= columns - kWidth; column += kWidth) {
      if (prefetch) next.Fetch(kWidth * slab.depth * int64_t{sizeof(S)});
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
    SlabProducts<S, kRows, std::min(kAccumulators / kRows, 4)>(p);
  });
}

MultiplyFewRows SlabTable(DType weights) {
  return WithFloatType(weights, []<typename S>(S) -> MultiplyFewRows { return Plain<S>; });
}

}  // namespace
}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kjudge {
HWY_EXPORT(SlabTable);
MultiplyFewRows SlabMathOf(DType weights) { return HWY_DYNAMIC_DISPATCH(SlabTable)(weights); }
}  // namespace kjudge
#endif
