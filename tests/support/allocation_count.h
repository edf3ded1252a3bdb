#pragma once

#include <cstdint>

namespace kjudge {

// How often this thread has called operator new. Linking this replaces that operator.
int64_t AllocationCount();

}  // namespace kjudge
