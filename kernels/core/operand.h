#pragma once

#include <cstdint>
#include <string>

#include "absl/container/inlined_vector.h"
#include "kernels/core/dtype.h"

namespace kjudge {

using Dims = absl::InlinedVector<int64_t, 4>;

inline constexpr int kFullAlignment = 256;

// A view of a buffer. Strides and offset count elements.
struct Operand {
  DType dtype = DType::kF32;
  Dims shape;
  Dims strides;
  int64_t offset = 0;
  std::string device;                // Where the data is; empty for host memory.
  int align_limit = kFullAlignment;  // Lower when the buffer itself is less aligned.

  static Operand Contiguous(DType dtype, Dims shape);
  // Stored with its last two axes swapped. Needs rank 2 or more.
  static Operand Transposed(DType dtype, Dims shape);

  bool operator==(const Operand&) const = default;
};

// An operand with the facts that are derived from it.
struct OperandDescription {
  DType dtype = DType::kF32;
  Dims shape;
  Dims strides;
  bool contiguous = false;  // Row-major.
  bool broadcast = false;   // Stride 0 on an extent above 1.
  bool flipped = false;     // Any negative stride.
  int align_bytes = 1;
};

// Checks rank, signs, overflow and that the view starts inside its buffer. The functions below
// take only operands that pass.
absl::Status Validate(const Operand& operand);

OperandDescription Describe(const Operand& operand);
bool IsContiguous(const Operand& operand);
int AlignBytes(const Operand& operand);

int64_t ElementCount(const Dims& shape);
// The size of a contiguous copy.
int64_t DenseBytes(const Operand& operand);
// The bytes that reading it all touches: a broadcast axis counts once.
int64_t DistinctBytes(const Operand& operand);
// The smallest buffer that holds the view, from the buffer's start.
int64_t BufferBytes(const Operand& operand);
// Where in its buffer the lowest element of the view is.
int64_t FirstByte(const Operand& operand);
absl::Status CheckFitsBuffer(const Operand& operand, int64_t buffer_bytes);

// The one operand that stands for all that time alike: on the host, with row-major strides on
// extent-1 axes, at the least offset that has the same alignment (up to 64 bytes).
Operand Canonical(const Operand& operand);

// NumPy's rule. The error is a phrase to follow an op's name.
absl::StatusOr<Dims> BroadcastShapes(const Dims& a, const Dims& b);
// The strides that read a view of `shape` as `target`, to which it broadcasts.
Dims BroadcastStrides(const Dims& shape, const Dims& strides, const Dims& target);

// "512x768", or "scalar".
std::string FormatShape(const Dims& shape);

}  // namespace kjudge
