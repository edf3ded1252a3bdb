#pragma once

#include "kernels/core/op.h"

namespace kjudge {

// q is batch x heads x queries x depth; k is batch x key_heads x keys x depth; v ends in
// value_depth instead.
struct AttentionShape {
  int64_t batch = 0;
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t depth = 0;
  int64_t value_depth = 0;
  bool causal = false;  // Query i sees keys 0 to i.
  double scale = 1;

  // How many consecutive query heads share a key head.
  int64_t group() const { return key_heads > 0 ? heads / key_heads : 0; }
};

OpDefinition AttentionOp();
AttentionShape AttentionShapeOf(const CheckedProblem& problem);
// Over batch x heads x queries x keys, for a problem that has a mask.
Dims MaskStridesOf(const CheckedProblem& problem);

}  // namespace kjudge
