#pragma once

#include <cstdint>

namespace kjudge {

// The sums of deviations from a centre, and of their squares.
struct Moments {
  float first;
  float second;
};

// The mean is centre + residual, kept apart so that nearly equal values lose no precision.
struct Normalisation {
  float centre;
  float residual;
  float scale;
};

struct RowMath {
  float (*largest)(const float* x, int64_t count);
  // Writes exp(x - shift) and returns its sum.
  float (*exponentials)(const float* x, float shift, float* out, int64_t count);
  void (*scale)(float* x, float factor, int64_t count);
  Moments (*moments)(const float* x, float centre, int64_t count);
  void (*normalise)(const float* x, Normalisation by, const float* weight, const float* bias,
                    float* out, int64_t count);
};

RowMath BestRowMath();

}  // namespace kjudge
