#pragma once

#include <optional>

#include "kernels/cpu/simd/storage.h"

namespace kjudge {

// The CPU's bf16 dot instruction multiplies pairs: two bf16 values that follow each other in depth,
// in the place of one f32. Its sums are f32, and it takes denormals for zero.
bool MultipliesPairsOf(DType dtype);

// Pairs each element of a bf16 tile with the one `partner` elements after it, or else with zero.
// The rows of pairs are `pitch` apart.
using ZipPairs = void (*)(const Tile& tile, std::optional<int64_t> partner, void* to,
                          int64_t pitch);

struct PairMath {
  ZipPairs zip;
  // Writes a bf16 tile as GemmMath's panels of pairs. Only the tile's columns are written.
  void (*pack)(const Tile& tile, void* panels);
  // Turns f32 panels of bf16 values, so many rows high, into panels of pairs in place.
  void (*pair_panels)(void* panels, int64_t rows, int64_t columns);
};

// Only where the CPU multiplies pairs.
PairMath BestPairMath();

// Whether neighbours along a bf16 tile's rows are stored as pairs already.
inline bool HasPairsInRows(const Tile& tile) {
  return tile.column_step == 1 && tile.columns % 2 == 0 &&
         (tile.rows == 1 || tile.row_step % 2 == 0);
}
inline Tile PairsInRows(const Tile& tile) {
  return {tile.first, tile.rows, tile.columns / 2, tile.row_step / 2};
}

}  // namespace kjudge
