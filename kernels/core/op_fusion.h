#pragma once

#include <algorithm>

#include "kernels/core/op.h"

// What cast fusion needs of an op. It all follows from the op's definition.
namespace kjudge {

// It changes only the dtype, to the one that its attribute names.
inline bool IsCast(const OpDefinition& op) {
  return op.op_class == OpClass::kMove &&
         std::ranges::count(op.attributes, AttributeType::kDType, &AttributeSpec::type) > 0;
}

// Fuel's dispatcher fuses casts into elementwise ops, reductions, and products without a bias.
inline bool AbsorbsCasts(const OpDefinition& op) {
  return op.op_class == OpClass::kElementwise || op.op_class == OpClass::kReduction ||
         (op.op_class == OpClass::kMatmul && !op.takes_one_more);
}

// What is left of a cast that changes no dtype: the copy.
const OpDefinition& IdentityOp();

}  // namespace kjudge
