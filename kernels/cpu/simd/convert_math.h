#pragma once

#include <cstdint>

namespace kjudge {

// Between contiguous elements of one dtype and f32, rounding to nearest even.
struct Conversion {
  void (*load)(const void* from, float* to, int64_t count) = nullptr;
  void (*store)(const float* from, void* to, int64_t count) = nullptr;
};

struct ConvertMath {
  Conversion f64;
  Conversion f16;
  Conversion bf16;
};

ConvertMath BestConvertMath();

}  // namespace kjudge
