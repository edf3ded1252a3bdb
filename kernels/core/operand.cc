#include "kernels/core/operand.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "absl/strings/str_join.h"
#include "kernels/base/checked_math.h"
#include "kernels/base/limits.h"
#include "kernels/base/text.h"

namespace kjudge {
namespace {

constexpr int kCanonicalAlignment = 64;

Dims RowMajorStrides(const Dims& shape) {
  Dims strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride = SaturatingMultiply(stride, std::max<int64_t>(shape[axis], 1));
  }
  return strides;
}

int64_t BytesFor(DType dtype, int64_t elements) {
  return CeilDivide(SaturatingMultiply(elements, BitsOf(dtype)), 8);
}

// How many elements the view extends before and after its first.
struct Reach {
  int64_t before = 0;
  int64_t after = 0;
};

Reach ReachOf(const Operand& operand) {
  Reach reach;
  for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
    const int64_t steps = std::max<int64_t>(operand.shape[axis] - 1, 0);
    int64_t& side = operand.strides[axis] < 0 ? reach.before : reach.after;
    side = SaturatingAdd(side, SaturatingMultiply(steps, SaturatingAbs(operand.strides[axis])));
  }
  return reach;
}

absl::Status ValidateSize(const Operand& operand) {
  int64_t elements = 1;
  int64_t longest_stride = 0;
  for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
    if (operand.shape[axis] < 0) {
      return Invalid("shape ", FormatShape(operand.shape), " has a negative extent");
    }
    elements = SaturatingMultiply(elements, std::max<int64_t>(operand.shape[axis], 1));
    longest_stride = std::max(longest_stride, SaturatingAbs(operand.strides[axis]));
  }
  const Reach reach = ReachOf(operand);
  const int64_t end = SaturatingAdd(SaturatingAdd(operand.offset, reach.after), 1);
  if (BytesFor(operand.dtype, std::max({elements, end, longest_stride})) > kMaxTensorBytes) {
    return Invalid("the size of ", FormatShape(operand.shape), " with its strides and offset ",
                   "overflows the limit of ", FormatBytes(kMaxTensorBytes), " a tensor");
  }
  if (ElementCount(operand.shape) > 0 && reach.before > operand.offset) {
    return Invalid("the view reaches outside its buffer: its negative strides need an offset of ",
                   "at least ", reach.before, ", got ", operand.offset);
  }
  return absl::OkStatus();
}

}  // namespace

Operand Operand::Contiguous(DType dtype, Dims shape) {
  Operand operand;
  operand.dtype = dtype;
  operand.strides = RowMajorStrides(shape);
  operand.shape = std::move(shape);
  return operand;
}

Operand Operand::Transposed(DType dtype, Dims shape) {
  const size_t last = shape.size() - 1;
  std::swap(shape[last], shape[last - 1]);
  Operand operand = Contiguous(dtype, std::move(shape));
  std::swap(operand.shape[last], operand.shape[last - 1]);
  std::swap(operand.strides[last], operand.strides[last - 1]);
  return operand;
}

absl::Status Validate(const Operand& operand) {
  if (operand.shape.size() > kMaxRank) {
    return Invalid("rank ", operand.shape.size(), " is above the limit of ", kMaxRank);
  }
  if (operand.strides.size() != operand.shape.size()) {
    return Invalid("shape ", FormatShape(operand.shape), " needs ", operand.shape.size(),
                   " strides, got ", operand.strides.size());
  }
  if (operand.offset < 0) {
    return Invalid("offset ", operand.offset, " is outside its buffer");
  }
  if (operand.align_limit < BytesOf(operand.dtype) || operand.align_limit > kFullAlignment ||
      !std::has_single_bit(static_cast<unsigned>(operand.align_limit))) {
    return Invalid("alignment must be a power of two from ", BytesOf(operand.dtype), " to ",
                   kFullAlignment, ", got ", operand.align_limit);
  }
  return ValidateSize(operand);
}

bool IsContiguous(const Operand& operand) {
  if (ElementCount(operand.shape) == 0) return true;
  int64_t expected = 1;
  for (size_t axis = operand.shape.size(); axis-- > 0;) {
    if (operand.shape[axis] != 1 && operand.strides[axis] != expected) return false;
    expected *= operand.shape[axis];
  }
  return true;
}

int AlignBytes(const Operand& operand) {
  if (BitsOf(operand.dtype) < 8) return 1;
  const int64_t natural = std::gcd(kFullAlignment, operand.offset * BytesOf(operand.dtype));
  return std::min(static_cast<int>(natural), operand.align_limit);
}

OperandDescription Describe(const Operand& operand) {
  OperandDescription description{.dtype = operand.dtype,
                                 .shape = operand.shape,
                                 .strides = operand.strides,
                                 .contiguous = IsContiguous(operand),
                                 .align_bytes = AlignBytes(operand)};
  for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
    description.broadcast |= operand.strides[axis] == 0 && operand.shape[axis] > 1;
    description.flipped |= operand.strides[axis] < 0;
  }
  return description;
}

int64_t ElementCount(const Dims& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, SaturatingMultiply);
}

int64_t DenseBytes(const Operand& operand) {
  return BytesFor(operand.dtype, ElementCount(operand.shape));
}

int64_t DistinctBytes(const Operand& operand) {
  int64_t elements = 1;
  for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
    if (operand.strides[axis] != 0 || operand.shape[axis] == 0) elements *= operand.shape[axis];
  }
  return BytesFor(operand.dtype, elements);
}

int64_t BufferBytes(const Operand& operand) {
  if (ElementCount(operand.shape) == 0) return 0;
  return BytesFor(operand.dtype, operand.offset + ReachOf(operand).after + 1);
}

int64_t FirstByte(const Operand& operand) {
  if (ElementCount(operand.shape) == 0) return 0;
  return (operand.offset - ReachOf(operand).before) * BitsOf(operand.dtype) / 8;
}

absl::Status CheckFitsBuffer(const Operand& operand, int64_t buffer_bytes) {
  if (BufferBytes(operand) <= buffer_bytes) return absl::OkStatus();
  return Invalid("the view reaches outside its buffer: it needs ", BufferBytes(operand),
                 " bytes, and the buffer has ", buffer_bytes);
}

Operand Canonical(const Operand& operand) {
  Operand canonical = Operand::Contiguous(operand.dtype, operand.shape);
  if (ElementCount(operand.shape) == 0) return canonical;
  for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
    if (operand.shape[axis] != 1) canonical.strides[axis] = operand.strides[axis];
  }
  canonical.offset = ReachOf(canonical).before;
  if (BitsOf(operand.dtype) < 8) return canonical;
  const int alignment = std::min(AlignBytes(operand), kCanonicalAlignment);
  const int64_t step = alignment / BytesOf(operand.dtype);
  canonical.offset = RoundUp(canonical.offset, step);
  const bool overaligned = alignment < kCanonicalAlignment && canonical.offset % (2 * step) == 0;
  if (overaligned) canonical.offset += step;
  return canonical;
}

absl::StatusOr<Dims> BroadcastShapes(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& extent = result[result.size() - shorter.size() + axis];
    if (extent == 1) {
      extent = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != extent) {
      return Invalid("cannot broadcast mismatched shapes ", FormatShape(a), " and ", FormatShape(b),
                     ": aligned from the right, extents must be equal or 1");
    }
  }
  return result;
}

Dims BroadcastStrides(const Dims& shape, const Dims& strides, const Dims& target) {
  Dims result(target.size(), 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) result[target.size() - shape.size() + axis] = strides[axis];
  }
  return result;
}

std::string FormatShape(const Dims& shape) {
  return shape.empty() ? "scalar" : absl::StrJoin(shape, "x");
}

}  // namespace kjudge
