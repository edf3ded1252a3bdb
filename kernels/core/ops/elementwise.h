#pragma once

#include <span>

#include "kernels/core/op.h"

namespace kjudge {

OpDefinition BinaryOp(absl::string_view name, absl::string_view fuel_name);
OpDefinition CostlyBinaryOp(absl::string_view name, absl::string_view fuel_name);
OpDefinition CompareOp(absl::string_view name, absl::string_view fuel_name);
OpDefinition UnaryOp(absl::string_view name, absl::string_view fuel_name);
// A unary op that costs about an exponential an element.
OpDefinition TranscendentalOp(absl::string_view name, absl::string_view fuel_name);
OpDefinition CopyOp();
OpDefinition CastOp();
OpDefinition WhereOp();

// For an op's `infer`.
absl::Status CheckOneDType(std::span<const Operand> operands);

}  // namespace kjudge
