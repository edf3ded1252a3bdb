#pragma once

#include <cstdint>

namespace kjudge {

// Applies an op to `count` contiguous floats of each input.
using MapFunction = void (*)(const float* const* inputs, float* out, int64_t count);

struct MapMath {
  MapFunction add;
  MapFunction mul;
  MapFunction neg;
  MapFunction relu;
  MapFunction gelu_tanh;
};

// For the best instruction set of the CPU that is running.
MapMath BestMapMath();

}  // namespace kjudge
