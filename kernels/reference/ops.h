#pragma once

#include <vector>

#include "kernels/reference/reference.h"

namespace kjudge {

// Reads an input at an element offset from its view's first element.
struct ElementReader {
  DType dtype;
  const void* buffer;
  int64_t first;

  Wide operator[](int64_t offset) const { return LoadElement(dtype, buffer, first + offset); }
};
using ElementReaders = std::vector<ElementReader>;

// The offset of the element with row-major `index`. References share no index arithmetic with
// kernels, so that one mistake cannot hide in both.
inline int64_t OffsetOf(int64_t index, const Dims& shape, const Dims& strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0;) {
    offset += index % shape[axis] * strides[axis];
    index /= shape[axis];
  }
  return offset;
}

Reference MatmulReference(const CheckedProblem& problem, const ElementReaders& in);
Reference AddReference(const CheckedProblem& problem, const ElementReaders& in);
Reference MulReference(const CheckedProblem& problem, const ElementReaders& in);
Reference NegReference(const CheckedProblem& problem, const ElementReaders& in);
Reference ReluReference(const CheckedProblem& problem, const ElementReaders& in);
Reference GeluTanhReference(const CheckedProblem& problem, const ElementReaders& in);
Reference SumReference(const CheckedProblem& problem, const ElementReaders& in);
Reference SoftmaxReference(const CheckedProblem& problem, const ElementReaders& in);
Reference LayerNormReference(const CheckedProblem& problem, const ElementReaders& in);
Reference ConversionReference(const CheckedProblem& problem, const ElementReaders& in);

}  // namespace kjudge
