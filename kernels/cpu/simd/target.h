#pragma once

#include <cstdint>

namespace kjudge {

struct SimdTarget {
  const char* name;
  // Runs multiply-adds in registers, for calibration. The result only keeps them alive.
  float (*multiply_adds)(int64_t rounds, int64_t* flops);
};

SimdTarget BestSimdTarget();

}  // namespace kjudge
