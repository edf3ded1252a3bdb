#pragma once

#include "kernels/core/op.h"

namespace kjudge {

// One factor of a product, seen as a batch of matrices.
struct MatrixStrides {
  Dims batch;  // Over MatmulShape::batch; 0 where it broadcasts.
  int64_t row = 0;
  int64_t column = 0;
};

// batch x m x k times batch x k x n. A rank-1 factor is one row on the left, one column on the
// right.
struct MatmulShape {
  Dims batch;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  MatrixStrides a;
  MatrixStrides b;
};

enum class Activation : uint8_t { kNone, kRelu, kGelu, kGeluTanh, kSilu };

// Also the name of the unary op.
absl::string_view NameOf(Activation activation);

OpDefinition MatmulOp();
OpDefinition LinearOp();

// Both are for either op.
Activation ActivationOf(const CheckedProblem& problem);
MatmulShape MatmulShapeOf(const CheckedProblem& problem);

}  // namespace kjudge
