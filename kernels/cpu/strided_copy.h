#pragma once

#include "kernels/core/operand.h"
#include "kernels/runtime/loop_nest.h"

namespace kjudge {

// Copies a view of whole-byte elements to contiguous memory, bit for bit.
class StridedCopy {
 public:
  explicit StridedCopy(const Operand& view)
      : nest_(view.shape, {view.strides}), element_bytes_(BytesOf(view.dtype)) {}

  void Run(const void* first, void* copy, int threads) const;

 private:
  LoopNest<1> nest_;
  int64_t element_bytes_;
};

}  // namespace kjudge
