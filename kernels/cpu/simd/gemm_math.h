#pragma once

#include "kernels/cpu/simd/storage.h"

namespace kjudge {

// c = a b, or c += a b, all of one compute type.
struct PanelProduct {
  Tile a;
  // Panels of GemmMath::panel_columns columns, each a.columns rows high, one after another.
  const void* b;
  int64_t columns;
  void* c;
  int64_t c_pitch;
  bool accumulate;
};

struct GemmMath {
  int64_t tile_rows;
  int64_t lanes;
  int64_t panel_columns;
  void (*multiply)(const PanelProduct& product);
  // For pairs: turns f32 panels of bf16 values, so many rows high, into panels of pairs in place.
  void (*pair_panels)(void* panels, int64_t rows, int64_t columns) = nullptr;
};

GemmMath GemmMathOf(DType compute);

// With the CPU's bf16 dot instruction, which takes denormals for zero. Each element of a factor is
// two bf16 values that follow each other in depth, and the sums are f32.
GemmMath PairedGemmMath();
bool MultipliesPairsOf(DType dtype);

}  // namespace kjudge
