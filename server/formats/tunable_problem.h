#pragma once

#include "kernels/core/problem.h"

namespace kjudge {

// The problem that a TunableOp row is for, as PyTorch's caller would state it: matmul or linear.
// A row that says more than those can, such as a scaled or TF32 product, is an external op's.
absl::StatusOr<CheckedProblem> TunableProblem(absl::string_view op, absl::string_view parameters);

}  // namespace kjudge
