#pragma once

#include <cmath>
#include <vector>

#include "kernels/core/ops/matmul.h"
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

// Compensated, since even this precision drifts over many equal terms.
template <typename Term>
ExactValue SumOfTerms(int64_t count, const Term& term) {
  Wide sum = 0;
  Wide lost = 0;
  Wide squares = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Wide value = term(i);
    const Wide next = sum + value;
    const Wide taken = next - sum;
    lost += (sum - (next - taken)) + (value - taken);
    sum = next;
    squares += value * value;
  }
  return {std::isfinite(sum) ? sum + lost : sum, std::sqrt(squares)};
}

Wide Activate(Activation activation, Wide x);

struct ReferenceRow {
  absl::string_view op;
  std::function<Reference(const CheckedProblem&, const ElementReaders&)> make;
};

std::vector<ReferenceRow> ElementwiseReferences();
std::vector<ReferenceRow> ReductionReferences();
std::vector<ReferenceRow> RowReferences();
std::vector<ReferenceRow> ProductReferences();

}  // namespace kjudge
