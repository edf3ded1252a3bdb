#pragma once

#include <string>

#include "kernels/core/problem.h"

namespace kjudge {

// Reads "matmul f32:512x768 f32:768x3072:T". docs/cli.md has the grammar.
absl::StatusOr<CheckedProblem> ParseProblem(absl::string_view line);

// Reads "f32:768x3072:T@cuda:0". The view is not validated.
absl::StatusOr<Operand> ParseOperand(absl::string_view word);

// Reads "axes=0,1" into `attributes`.
absl::Status ParseAttributeWord(absl::string_view word, Attributes& attributes);

// The spelling that ParseProblem reads back as an equal problem.
std::string FormatProblem(const CheckedProblem& problem);

// The spelling of the canonical problem: the key of its measurements and its pin.
std::string ProblemKey(const CheckedProblem& problem);

}  // namespace kjudge
