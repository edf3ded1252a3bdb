#pragma once

#include "kernels/core/op.h"

namespace kjudge {

// An operand as rows along its last axis. A scalar is one row of one element.
struct RowShape {
  Dims outer;
  Dims outer_strides;
  int64_t width = 1;
  int64_t step = 1;
};

OpDefinition SoftmaxOp();
OpDefinition LayerNormOp();
OpDefinition RmsNormOp();

RowShape RowShapeOf(const Operand& operand);
double EpsilonOf(const CheckedProblem& problem);

}  // namespace kjudge
