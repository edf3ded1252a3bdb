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
};

GemmMath GemmMathOf(DType compute);

// Each element of a factor is a pair: see pair_math.h.
GemmMath PairedGemmMath();

}  // namespace kjudge
