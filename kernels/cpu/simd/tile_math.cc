#include "kernels/cpu/simd/tile_math.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/tile_math.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/register_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {
namespace {

template <typename T, typename S>
HWY_INLINE T LoadOne(const S* from) {
  if constexpr (std::is_enum_v<S>) {
    return hn::GetLane(LoadAs(hn::CappedTag<T, 1>(), from));
  } else {
    return *from;
  }
}

template <typename T, typename S>
HWY_INLINE void CopyRow(const S* from, int64_t step, int64_t count, T* to) {
  int64_t i = 0;
  if (step == 1) {
    for (; i <= count - kLanes<T>; i += kLanes<T>) Whole::Store(LoadAs(Tag<T>(), from + i), to + i);
    if (i > 0 && i < count) {  // The last vector overlaps the one before.
      Whole::Store(LoadAs(Tag<T>(), from + count - kLanes<T>), to + count - kLanes<T>);
      return;
    }
  } else if (step == 0) {
    const Vec<T> repeated = Splat(LoadOne<T>(from));
#pragma GCC unroll 4
    for (; i <= count - kLanes<T>; i += kLanes<T>) Whole::Store(repeated, to + i);
  } else if constexpr (sizeof(T) > 1) {
    for (; step == -1 && i <= count - kLanes<T>; i += kLanes<T>) {
      Whole::Store(hn::Reverse(Tag<T>(), LoadAs(Tag<T>(), from - i - (kLanes<T> - 1))), to + i);
    }
#if HWY_TARGET != HWY_SCALAR
    // A strided convolution's. It stops short, since a pair of vectors ends on a skipped element.
    for (; step == 2 && i < count - kLanes<T>; i += kLanes<T>) {
      const S* pair = from + (2 * i);
      Whole::Store(
          hn::ConcatEven(Tag<T>(), LoadAs(Tag<T>(), pair + kLanes<T>), LoadAs(Tag<T>(), pair)),
          to + i);
    }
#endif
  }
#pragma GCC unroll 4
  for (; i < count; ++i) to[i] = LoadOne<T>(from + (i * step));
}

// Shuffles within 128 bits are cheap on every instruction set.
template <typename T>
using SquareTag = hn::CappedTag<T, 16 / sizeof(T)>;
template <typename T>
constexpr int64_t kSquare = hn::MaxLanes(SquareTag<T>());

// Each 128 bits come from a line that is one square further on.
template <typename D, typename S>
HWY_INLINE hn::Vec<D> LoadSquareLines(D d, const S* from, [[maybe_unused]] int64_t step) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (hn::MaxLanes(D()) > kSquare<hn::TFromD<D>>) {
    const hn::Half<D> half;
    return hn::Combine(d, LoadSquareLines(half, from + (hn::MaxLanes(half) * step), step),
                       LoadSquareLines(half, from, step));
  }
#endif
  return LoadAs(d, from);
}

// As many side by side as a vector has room for.
template <typename D, typename S, typename T>
HWY_INLINE void TransposeSquares(D d, const S* from, int64_t step, T* to, int64_t pitch) {
  constexpr int64_t kSize = kSquare<T>;
  std::array<hn::Vec<D>, kSize> lines;
#pragma GCC unroll 16
  for (int64_t i = 0; i < kSize; ++i) lines[i] = LoadSquareLines(d, from + (i * step), step);
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (int round = 0; round < std::countr_zero(uint64_t{kSize}); ++round) {
    const auto before = lines;
#pragma GCC unroll 8
    for (int64_t i = 0; i < kSize / 2; ++i) {
      lines[2 * i] = hn::InterleaveLower(d, before[i], before[i + (kSize / 2)]);
      lines[(2 * i) + 1] = hn::InterleaveUpper(d, before[i], before[i + (kSize / 2)]);
    }
  }
#endif
#pragma GCC unroll 16
  for (int64_t i = 0; i < kSize; ++i) hn::StoreU(lines[i], d, to + (i * pitch));
}

// For a column-major tile of at least one vector's squares. The last ones overlap those before.
template <typename D, typename S, typename T>
void CopyTransposed(const Tile tile, T* to, int64_t pitch) {
  constexpr int64_t kSize = kSquare<T>;
  constexpr int64_t kWidth = hn::MaxLanes(D());
  const int64_t line_bytes = tile.column_step * int64_t{sizeof(S)};
  for (int64_t next = 0; next < tile.columns; next += kWidth) {
    const int64_t column = std::min(next, tile.columns - kWidth);
    const S* from = static_cast<const S*>(tile.first) + (column * tile.column_step);
    for (int64_t top = 0; top < tile.rows; top += kSize) {
      const int64_t row = std::min(top, tile.rows - kSize);
      // Columns are too short for the CPU to see them coming.
      const int64_t turn = top / kSize % kSize;
#pragma GCC unroll 4
      for (int64_t line = kWidth; line < 2 * kWidth; line += kSize)
        Prefetch<2>(from + row, (line + turn) * line_bytes);
      TransposeSquares(D(), from + row, tile.column_step, to + (row * pitch) + column, pitch);
    }
  }
}

template <typename T, typename S>
void Copy(const Tile& source, void* destination, int64_t pitch) {
  const Tile tile = source;  // Stores through `to` could otherwise change it.
  auto* to = static_cast<T*>(destination);
  if (tile.columns == 0) return;
  if (tile.row_step == 1 && std::abs(tile.column_step) > 1 &&
      std::min(tile.rows, tile.columns) >= kSquare<T>) {
    using Wide =
        hn::CappedTag<T, 16>;  // More lines at once would push each other out of the cache.
    const bool is_wide = std::cmp_greater_equal(tile.columns, hn::MaxLanes(Wide()));
    (is_wide ? CopyTransposed<Wide, S, T> : CopyTransposed<SquareTag<T>, S, T>)(tile, to, pitch);
    return;
  }
  for (int64_t row = 0; row < tile.rows; ++row) {
    CopyRow(static_cast<const S*>(tile.first) + (row * tile.row_step), tile.column_step,
            tile.columns, to + (row * pitch));
  }
}

CopyTile TileTable(DType from, DType to) {
  if (from == to) {
    constexpr std::array<CopyTile, 4> kByWidth = {Copy<uint8_t, uint8_t>, Copy<uint16_t, uint16_t>,
                                                  Copy<uint32_t, uint32_t>,
                                                  Copy<uint64_t, uint64_t>};
    return kByWidth.at(std::countr_zero(static_cast<uint64_t>(BytesOf(from))));
  }
  if (from == DType::kF32) return Copy<double, float>;
  return from == DType::kF16 ? Copy<float, F16> : Copy<float, BF16>;
}

template <typename T, typename S>
void Pack(const Tile& source, void* destination, int64_t top, int64_t height) {
  const Tile tile = source;
  T* panels = static_cast<T*>(destination) + (top * kPanel<T>);
  const int64_t whole = tile.columns / kPanel<T> * kPanel<T>;
  // Contiguous rows are read from end to end, and dealt out among the panels.
  const int64_t dealt = tile.column_step == 1 ? whole : 0;
  for (int64_t row = 0; dealt > 0 && row < tile.rows; ++row) {
    const S* from = static_cast<const S*>(tile.first) + (row * tile.row_step);
    for (int64_t column = 0; column < dealt; column += kPanel<T>) {
      T* to = panels + (column * height) + (row * kPanel<T>);
      Prefetch(from + column, 6 * tile.row_step * int64_t{sizeof(S)});
      for (int64_t i = 0; i < kPanel<T>; i += kLanes<T>)
        Whole::Store(LoadAs(Tag<T>(), from + column + i), to + i);
    }
  }
  if (whole < tile.columns) std::fill_n(panels + (whole * height), tile.rows * kPanel<T>, 0);
  for (int64_t column = dealt; column < tile.columns; column += kPanel<T>) {
    Copy<T, S>(tile.Part(0, column, tile.rows, kPanel<T>, sizeof(S)), panels + (column * height),
               kPanel<T>);
  }
}

PackPanels PanelTable(DType from, DType to) {
  if (from == DType::kF32 && to == DType::kF64) return Pack<double, float>;
  return WithFloatType(from, []<typename S>(S) -> PackPanels { return Pack<Compute<S>, S>; });
}

// Only whole cache lines are streamed, since part of one would be written to memory twice.
void Stream(const void* source, void* destination, int64_t bytes) {
  const auto* from = static_cast<const uint8_t*>(source);
  auto* to = static_cast<uint8_t*>(destination);
  int64_t i = std::min<int64_t>(-reinterpret_cast<uintptr_t>(to) % kLineBytes, bytes);
  if (i > 0) std::memcpy(to, from, i);
  for (; i <= bytes - kLineBytes; i += kLineBytes) {
    for (int64_t j = 0; j < kLineBytes; j += kLanes<uint8_t>) {
      hn::Stream(Whole::Load(from + i + j), Tag<uint8_t>(), to + i + j);
    }
  }
  if (i < bytes) std::memcpy(to + i, from + i, bytes - i);
}

StreamBytes StreamTable() { return Stream; }

}  // namespace
}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kjudge {
HWY_EXPORT(TileTable);
HWY_EXPORT(PanelTable);
HWY_EXPORT(StreamTable);
CopyTile TileMath(DType from, DType to) { return HWY_DYNAMIC_DISPATCH(TileTable)(from, to); }
PackPanels PanelMath(DType from, DType to) { return HWY_DYNAMIC_DISPATCH(PanelTable)(from, to); }
StreamBytes StreamMath() { return HWY_DYNAMIC_DISPATCH(StreamTable)(); }
void FinishStreaming() { hwy::FlushStream(); }
}  // namespace kjudge
#endif
