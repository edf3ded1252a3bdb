#pragma once

#include <cstdint>

namespace kjudge {

struct SumMath {
  float (*sum)(const float* x, int64_t count);
  void (*accumulate)(const float* x, float* totals, int64_t count);
};

SumMath BestSumMath();

}  // namespace kjudge
