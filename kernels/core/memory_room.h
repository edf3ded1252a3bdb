#pragma once

#include <cstdint>

#include "kernels/base/checked_math.h"

namespace kjudge {

// How much a device's own memory can take. Unbounded for one that works in host memory.
struct MemoryRoom {
  int64_t total_bytes = kUnbounded;
  int64_t free_bytes = kUnbounded;  // With what the device's pool holds unused.
  int64_t largest_buffer_bytes = kUnbounded;
};

}  // namespace kjudge
