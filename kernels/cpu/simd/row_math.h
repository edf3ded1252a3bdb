#pragma once

#include "kernels/cpu/simd/storage.h"

namespace kjudge {

struct RowBand {
  Tile x;        // With contiguous rows.
  void* output;  // Contiguous. It may be where x is.
  const void* weight = nullptr;
  const void* bias = nullptr;
  double epsilon = 0;
};

using RowFunction = void (*)(const RowBand& band);

struct RowMath {
  RowFunction softmax;
  RowFunction coarse_softmax;
  RowFunction layer_norm;
  RowFunction rms_norm;
};

RowMath RowMathOf(DType dtype);

}  // namespace kjudge
