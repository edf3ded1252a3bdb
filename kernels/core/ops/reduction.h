#pragma once

#include "kernels/core/op.h"

namespace kjudge {

// A reduction's input, split into the axes that stay and the axes that go.
struct ReductionShape {
  Dims kept;
  Dims kept_strides;
  Dims reduced;
  Dims reduced_strides;
};

OpDefinition ReductionOp(absl::string_view name, absl::string_view fuel_name);
// A reduction that refuses an empty axis.
OpDefinition ExtremumOp(absl::string_view name, absl::string_view fuel_name);
OpDefinition SumToShapeOp();
OpDefinition MaxToShapeOp();

ReductionShape ReductionShapeOf(const CheckedProblem& problem);

}  // namespace kjudge
