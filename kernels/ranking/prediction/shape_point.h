#pragma once

#include <span>
#include <string>

#include "absl/container/inlined_vector.h"
#include "kernels/core/problem.h"

namespace kjudge {

// An extent, or a number among the attributes.
struct ProblemSize {
  absl::string_view name;  // Empty for an operand's.
  int operand = -1;
  int axis = -1;  // Or the place in an attribute's list.
  double value = 0;
};
using ProblemSizes = absl::InlinedVector<ProblemSize, 16>;

// A problem as prediction sees it.
struct ShapeOutline {
  std::string family;  // Equal for problems whose sizes mean the same.
  std::string form;    // The rest: layouts, and attributes that are no sizes.
  ProblemSizes sizes;
};

// It refers to the problem's names.
ShapeOutline OutlineOf(const CheckedProblem& problem);

// Each size's position, then each one's divisibility, then the alignment and a hash of the form.
// A step of 1 in any but the last counts like doubling a large size.
using Coordinates = absl::InlinedVector<float, 16>;
using CoordinateSpan = std::span<const float>;

inline constexpr float kOtherFormDistance = 4;

Coordinates CoordinatesOf(const CheckedProblem& problem, const ShapeOutline& outline);
inline size_t SizeCount(CoordinateSpan point) { return (point.size() - 2) / 2; }
// The base-2 logarithm of the size at this position.
float OctavesAt(float position);

}  // namespace kjudge
