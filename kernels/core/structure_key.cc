#include "kernels/core/structure_key.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numeric>

namespace kjudge {
namespace {

constexpr size_t kNoAxis = std::numeric_limits<size_t>::max();

size_t UnitStrideAxis(const OperandDescription& operand) {
  for (size_t axis = operand.shape.size(); axis-- > 0;) {
    if (operand.shape[axis] > 1 && operand.strides[axis] == 1) return axis;
  }
  return kNoAxis;
}

absl::string_view LayoutClass(const OperandDescription& operand, size_t unit_axis) {
  if (operand.contiguous) return "c";
  if (operand.flipped) return "f";
  if (operand.broadcast) return "b";
  if (unit_axis == kNoAxis) return "s";
  return unit_axis + 1 == operand.shape.size() ? "r" : "t";
}

// The widest aligned access, in bytes, that every run along the unit-stride axis can start with.
int64_t VectorBytes(const OperandDescription& operand, size_t unit_axis) {
  const int64_t element = BytesOf(operand.dtype);
  if (unit_axis == kNoAxis) return element;
  int64_t bytes = std::min(operand.align_bytes, 64);
  for (size_t axis = 0; axis < operand.shape.size() && !operand.contiguous; ++axis) {
    if (axis != unit_axis && operand.shape[axis] > 1) {
      bytes = std::gcd(bytes, operand.strides[axis] * element);
    }
  }
  return bytes;
}

int64_t IndexSpan(const OperandDescription& operand) {
  int64_t span = 0;
  for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
    span += std::max<int64_t>(operand.shape[axis] - 1, 0) * std::abs(operand.strides[axis]);
  }
  return std::max(span, ElementCount(operand.shape));
}

}  // namespace

std::optional<std::string> LayoutKeyProvider::KeyFor(OpClass op_class,
                                                     std::span<const OperandDescription> operands,
                                                     absl::string_view architecture) const {
  constexpr std::array kClasses = {"map",       "reduce", "row",  "gemm",
                                   "attention", "conv",   "move", "external"};
  std::string key;
  key.reserve(127);
  absl::StrAppend(&key, "k1.", kClasses.at(static_cast<size_t>(op_class)), ".", architecture);
  bool wide_index = false;
  for (const OperandDescription& operand : operands) {
    const size_t unit_axis = UnitStrideAxis(operand);
    const int64_t inner = unit_axis == kNoAxis ? 1 : operand.shape[unit_axis];
    const auto size_class = std::bit_width(static_cast<uint64_t>(ElementCount(operand.shape))) / 4;
    absl::StrAppend(&key, ".", NameOf(operand.dtype), LayoutClass(operand, unit_axis), "v",
                    VectorBytes(operand, unit_axis), "d", std::gcd(inner, 16), "n", size_class);
    wide_index |= IndexSpan(operand) > std::numeric_limits<int32_t>::max();
  }
  key += wide_index ? ".i64" : ".i32";
  return key;
}

}  // namespace kjudge
