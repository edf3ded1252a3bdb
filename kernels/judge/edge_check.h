#pragma once

#include <vector>

#include "kernels/judge/scratch.h"

namespace kjudge {

// The op's edge cases at the kernel's dtypes that are within its limits.
std::vector<CheckedProblem> EdgeProblemsFor(const KernelInfo& kernel);

absl::StatusOr<Verdict> VerifyOn(const Device& device, const Kernel& kernel,
                                 const CheckedProblem& problem, uint64_t seed = 1);

// Verifies the kernel on its edge problems, or on `wanted` if its limits exclude them all.
// A failure's reason names the problem.
absl::StatusOr<Verdict> CheckEdges(const Device& device, const Kernel& kernel,
                                   const CheckedProblem& wanted);

}  // namespace kjudge
