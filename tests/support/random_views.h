#pragma once

#include <algorithm>
#include <numeric>
#include <random>

#include "kernels/core/operand.h"

namespace kjudge {

inline int64_t RandomIn(std::mt19937_64& random, int64_t least, int64_t most) {
  return std::uniform_int_distribution<int64_t>(least, most)(random);
}

// A valid view that may be permuted, padded, stepped, flipped, broadcast and offset.
inline Operand RandomView(std::mt19937_64& random, DType dtype, const Dims& shape) {
  Operand view = Operand::Contiguous(dtype, shape);
  if (RandomIn(random, 0, 3) == 0) return view;
  Dims inner_to_outer(shape.size());
  std::iota(inner_to_outer.rbegin(), inner_to_outer.rend(), 0);
  if (RandomIn(random, 0, 1) == 0) std::ranges::shuffle(inner_to_outer, random);
  int64_t stride = RandomIn(random, 0, 4) == 0 ? 2 : 1;
  view.offset = RandomIn(random, 0, 5);
  for (const int64_t axis : inner_to_outer) {
    const int64_t twist = RandomIn(random, 0, 9);
    const int64_t extent = std::max<int64_t>(shape[axis], 1);
    view.strides[axis] = twist == 0 ? 0 : stride;
    if (twist == 1) {
      view.strides[axis] = -stride;
      view.offset += stride * (extent - 1);
    }
    stride = stride * extent + (twist == 2 ? 3 : 0);
  }
  return view;
}

}  // namespace kjudge
