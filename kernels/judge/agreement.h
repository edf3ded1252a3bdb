#pragma once

#include <cstdint>
#include <vector>

#include "kernels/core/operand.h"

namespace kjudge {

// Where two kernels' whole outputs are furthest apart, beyond rounding: a few indices, spread over
// the output. The reference is too slow for a large output, but can settle these.
std::vector<int64_t> DisputedOutputs(const Operand& output, const void* first, const void* second);

}  // namespace kjudge
