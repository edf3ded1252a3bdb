#include "kernels/cpu/simd/gemm_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/gemm_math.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/register_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {
namespace {

template <typename T, typename Step, int kRows, int kVectors>
HWY_NOINLINE void MultiplyTile(const Tile& a, const T* b, T* c, int64_t c_pitch, bool accumulate) {
  const int64_t row_step = a.row_step;
  const int64_t column_step = a.column_step;
  for (int row = 0; row < kRows; ++row) {
    Prefetch(c + (row * c_pitch), 0);
    Prefetch(c + (row * c_pitch), (kVectors * sizeof(Vec<T>)) - 1);
  }
  RegisterTile<T, kRows, kVectors, Step> tile;
  const T* column = static_cast<const T*>(a.first);
#pragma GCC unroll 2
  for (const T* end = b + (a.columns * kPanel<T>); b != end; b += kPanel<T>) {
    tile.AddProduct(column, row_step, b);
    column += column_step;
  }
  if (accumulate) {
    tile.AddTo(c, c_pitch);
  } else {
    tile.Store(c, c_pitch);
  }
}

// The last panel, where it is not full.
template <typename T, typename Step, int kRows>
void MultiplyEdge(const Tile& a, const T* b, int64_t columns, T* c, const PanelProduct& p) {
  std::array<T, kRows * kPanel<T>> sums;
  const bool ragged = columns % kLanes<T> != 0;
  WithConstant<kTileVectors>((columns + kLanes<T> - 1) / kLanes<T>, [&](auto vectors) HWY_ATTR {
    MultiplyTile<T, Step, kRows, vectors>(a, b, ragged ? sums.data() : c,
                                          ragged ? kPanel<T> : p.c_pitch, !ragged && p.accumulate);
  });
  for (int row = 0; ragged && row < kRows; ++row) {
    T* to = c + (row * p.c_pitch);
    const T* from = &sums[row * kPanel<T>];
    for (int64_t i = 0; i < columns; ++i) to[i] = p.accumulate ? to[i] + from[i] : from[i];
  }
}

// One band of a stays in the first-level cache while b's panels pass by.
template <typename T, typename Step, int kRows>
void MultiplyBand(const Tile& a, T* c, const PanelProduct& p) {
  const T* b = static_cast<const T*>(p.b);
  // The next band's rows are fetched a share with each panel.
  const int64_t row_bytes = a.column_step == 1 ? a.columns * int64_t{sizeof(T)} : 0;
  const int64_t share = row_bytes * kPanel<T> / std::max(p.columns, 4 * kPanel<T>);
  int64_t fetched = 0;
  int64_t column = 0;
  for (int64_t due = share; column <= p.columns - kPanel<T>; column += kPanel<T>, due += share) {
    for (; fetched < due; fetched += kLineBytes) {
      for (int row = kRows; row < 2 * kRows; ++row)
        Prefetch<2>(a.first, (row * a.row_step * int64_t{sizeof(T)}) + fetched);
    }
    MultiplyTile<T, Step, kRows, kTileVectors>(a, b + (column * a.columns), c + column, p.c_pitch,
                                               p.accumulate);
  }
  if (column < p.columns)
    MultiplyEdge<T, Step, kRows>(a, b + (column * a.columns), p.columns - column, c + column, p);
}

template <typename T, typename Step = FusedStep>
void Multiply(const PanelProduct& p) {
  for (int64_t top = 0; top < p.a.rows;) {
    Tile band = p.a;
    band.first = static_cast<const T*>(p.a.first) + (top * p.a.row_step);
    // Two short tiles are quicker than a full one and a very short one.
    const int64_t left = p.a.rows - top;
    band.rows = left <= kTileRows ? left : std::clamp<int64_t>(left - 4, 4, kTileRows);
    WithConstant<kTileRows>(band.rows, [&](auto rows) HWY_ATTR {
      MultiplyBand<T, Step, rows>(band, static_cast<T*>(p.c) + (top * p.c_pitch), p);
    });
    top += band.rows;
  }
}

GemmMath GemmTable(DType compute) {
  if (compute == DType::kF64) return {kTileRows, kLanes<double>, kPanel<double>, Multiply<double>};
  return {kTileRows, kLanes<float>, kPanel<float>, Multiply<float>};
}

GemmMath PairedTable() {
  return {kTileRows, kLanes<float>, kPanel<float>, Multiply<float, PairStep>};
}

}  // namespace
}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kjudge {
HWY_EXPORT(GemmTable);
HWY_EXPORT(PairedTable);
GemmMath GemmMathOf(DType compute) { return HWY_DYNAMIC_DISPATCH(GemmTable)(compute); }
GemmMath PairedGemmMath() { return HWY_DYNAMIC_DISPATCH(PairedTable)(); }
}  // namespace kjudge
#endif
