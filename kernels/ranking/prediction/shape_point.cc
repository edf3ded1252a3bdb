#include "kernels/ranking/prediction/shape_point.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "kernels/base/hash.h"
#include "kernels/core/op.h"

namespace kjudge {
namespace {

constexpr size_t kMostSizes = 32;
// Winners change faster among small sizes, where tiles go unfilled, so those lie further apart.
constexpr float kSmallOctaves = 7;
constexpr float kSmallStretch = 1.5;

void AddSize(const ProblemSize& size, ShapeOutline& outline) {
  if (outline.sizes.size() < kMostSizes) {
    outline.sizes.push_back(size);
  } else {
    absl::StrAppend(&outline.form, " ", size.value);
  }
}

void AddLayout(const Operand& operand, size_t input, std::string& form) {
  if (IsContiguous(operand)) return;
  const OperandDescription about = Describe(operand);
  size_t innermost = operand.shape.size();
  for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
    if (operand.shape[axis] > 1 && operand.strides[axis] == 1) innermost = axis;
  }
  const size_t from_last = operand.shape.size() - innermost;
  constexpr std::array kOrders = {"strided", "rows", "transposed"};
  const char* const order = kOrders.at(std::min<size_t>(from_last, 2));
  absl::StrAppend(&form, " input", input + 1, ":", order, about.broadcast ? "+broadcast" : "",
                  about.flipped ? "+flipped" : "");
  if (from_last > 2) absl::StrAppend(&form, "-from-axis-", innermost);
}

void AddAttribute(absl::string_view name, const Attribute& value, ShapeOutline& outline) {
  absl::StrAppend(&outline.family, " ", name);
  const bool names_axes = name == "axes" || name == "axis" || name == "dim" || name == "backward";
  if (names_axes || std::holds_alternative<bool>(value) ||
      std::holds_alternative<std::string>(value)) {
    absl::StrAppend(&outline.form, " ", name, "=", FormatAttribute(value));
  } else if (const auto* list = std::get_if<Dims>(&value)) {
    absl::StrAppend(&outline.family, "=", list->size());
    for (int i = 0; i < std::ssize(*list); ++i)
      AddSize({.name = name, .axis = i, .value = static_cast<double>((*list)[i])}, outline);
  } else {
    outline.family += "=1";
    const auto* whole = std::get_if<int64_t>(&value);
    AddSize({.name = name,
             .value = whole != nullptr ? static_cast<double>(*whole) : std::get<double>(value)},
            outline);
  }
}

float PositionOf(double value) {
  // 0 and negative numbers often switch something off, so they lie well away from 1.
  constexpr float kZero = -4;
  constexpr double kLargest = 1e19;
  if (!(value > 0)) return value < 0 ? 2 * kZero : kZero;
  const auto octaves = static_cast<float>(std::log2(std::clamp(value, 1 / kLargest, kLargest)));
  return octaves + ((kSmallStretch - 1) * std::min(octaves, kSmallOctaves));
}

// From 0 for an odd number to 1 for a multiple of 16, which is what vector loads and Triton ask.
float DivisibilityOf(double value) {
  if (value < 1 || value >= 1e18 || value != std::floor(value)) return 0;
  return static_cast<float>(std::min(std::countr_zero(static_cast<uint64_t>(value)), 4)) / 4;
}

}  // namespace

ShapeOutline OutlineOf(const CheckedProblem& problem) {
  ShapeOutline outline{.family = problem.op()};
  // A product's own sizes hold for every rank.
  const bool named = problem.definition().op_class == OpClass::kMatmul;
  for (const NamedExtent& extent : problem.inference().extents) {
    if (named && extent.name != "stride")
      AddSize({.name = extent.name, .value = static_cast<double>(extent.value)}, outline);
  }
  for (int i = 0; i < std::ssize(problem.inputs()); ++i) {
    const Operand& input = problem.inputs()[i];
    absl::StrAppend(&outline.family, " ", NameOf(input.dtype), ":", named ? 0 : input.shape.size());
    AddLayout(kjudge::Canonical(input), i, outline.form);
    for (int axis = 0; !named && axis < std::ssize(input.shape); ++axis) {
      AddSize({.operand = i, .axis = axis, .value = static_cast<double>(input.shape[axis])},
              outline);
    }
  }
  absl::StrAppend(&outline.family, " ", NameOf(problem.output().dtype));
  for (const auto& [name, value] : problem.attributes()) AddAttribute(name, value, outline);
  return outline;
}

Coordinates CoordinatesOf(const CheckedProblem& problem, const ShapeOutline& outline) {
  Coordinates point;
  for (const ProblemSize& size : outline.sizes) point.push_back(PositionOf(size.value));
  for (const ProblemSize& size : outline.sizes) point.push_back(DivisibilityOf(size.value));
  int alignment = kFullAlignment;
  for (const Operand& input : problem.inputs())
    alignment = std::min(alignment, AlignBytes(kjudge::Canonical(input)));
  point.push_back(2 * DivisibilityOf(alignment));
  point.push_back(static_cast<float>(StableHash(outline.form) >> 40));  // A float holds 24 bits.
  return point;
}

float OctavesAt(float position) {
  return position < kSmallOctaves * kSmallStretch
             ? position / kSmallStretch
             : position - ((kSmallStretch - 1) * kSmallOctaves);
}

}  // namespace kjudge
