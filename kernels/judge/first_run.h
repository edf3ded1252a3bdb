#pragma once

#include <chrono>
#include <span>

#include "kernels/judge/scratch.h"

namespace kjudge {

// Checks a sample of what a kernel has just computed from a caller's inputs, in host memory. If all
// is well, that costs no more than `run_time` or 10 ms, whichever is longer; where even three
// outputs would, nothing is checked.
absl::StatusOr<Verdict> CheckFirstRun(const Device& device, const Kernel& kernel,
                                      const CheckedProblem& problem,
                                      std::span<const void* const> inputs, const void* output,
                                      std::chrono::nanoseconds run_time);

}  // namespace kjudge
