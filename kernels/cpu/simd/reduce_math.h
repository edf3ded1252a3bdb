#pragma once

#include "kernels/cpu/simd/storage.h"

namespace kjudge {

enum class Fold : uint8_t { kSum, kMax, kMin };

// Folds a tile with contiguous rows into running totals. NaN propagates.
using FoldTile = void (*)(const Tile& tile, double* totals);

inline constexpr int64_t kMostFoldedColumns = 8192;

struct ReduceMath {
  double identity;
  FoldTile each_row;
  FoldTile each_column;  // Of at most kMostFoldedColumns.
};

ReduceMath ReduceMathOf(Fold fold, DType dtype);

}  // namespace kjudge
