#include "kernels/core/ops/reduction.h"

#include <algorithm>

namespace kjudge {
namespace {

// No axes means all of them.
bool IsReduced(const Dims& axes, size_t axis) {
  return axes.empty() || std::ranges::binary_search(axes, static_cast<int64_t>(axis));
}

absl::StatusOr<Dims> NormalAxes(Dims axes, const Dims& shape) {
  const auto rank = std::max<int64_t>(std::ssize(shape), 1);  // A scalar has axis 0, as in PyTorch.
  for (int64_t& axis : axes) {
    if (axis < -rank || axis >= rank) {
      return Invalid("has no axis ", axis, " in shape ", FormatShape(shape), "; axes run from ",
                     -rank, " to ", rank - 1);
    }
    if (axis < 0) axis += rank;
  }
  std::ranges::sort(axes);
  if (const auto* twice = std::ranges::adjacent_find(axes); twice != axes.end()) {
    return Invalid("was given axis ", *twice, " twice");
  }
  if (std::ssize(axes) == rank) axes.clear();
  return axes;
}

absl::StatusOr<Inference> InferReduction(Problem& problem) {
  const Operand& x = problem.inputs[0];
  KJ_ASSIGN_OR_RETURN(const Dims axes,
                      NormalAxes(AttributeOr(problem.attributes, "axes", Dims{}), x.shape));
  const bool keepdim = AttributeOr(problem.attributes, "keepdim", false);
  problem.attributes.clear();
  if (!axes.empty()) problem.attributes["axes"] = axes;
  if (keepdim) problem.attributes["keepdim"] = true;

  Dims output;
  for (size_t axis = 0; axis < x.shape.size(); ++axis) {
    if (!IsReduced(axes, axis)) {
      output.push_back(x.shape[axis]);
    } else if (keepdim) {
      output.push_back(1);
    }
  }
  const int64_t elements = ElementCount(x.shape);
  const int64_t runs = x.shape.empty() || elements == 0 ? 1 : elements / x.shape.back();
  return Inference{.output = Operand::Contiguous(x.dtype, std::move(output)),
                   .flops = static_cast<double>(elements),
                   .pieces = static_cast<double>(runs),
                   .extents = {{"elements", elements}}};
}

}  // namespace

OpDefinition ReductionOp(absl::string_view name, absl::string_view fuel_name) {
  return {.name = name,
          .fuel_name = fuel_name,
          .op_class = OpClass::kReduction,
          .attributes = {{"axes", AttributeType::kIntegers}, {"keepdim", AttributeType::kBool}},
          .infer = InferReduction,
          .edge_cases = {"$0:scalar", "$0:0x3 axes=0", "$0:0x3 axes=1", "$0:67:o=1", "$0:40003",
                         "$0:33x257 axes=0", "$0:33x257 axes=1 keepdim=true", "$0:9x35:T axes=1",
                         "$0:5x7x9 axes=0,2", "$0:5x7x9 axes=1", "$0:4x3:s=-3,1:o=9 axes=0",
                         "$0:5x19:s=0,2", "$0:9001x3 axes=0"}};
}

ReductionShape ReductionShapeOf(const CheckedProblem& problem) {
  const Operand& x = problem.inputs()[0];
  const Dims axes = AttributeOr(problem.attributes(), "axes", Dims{});
  ReductionShape shape;
  for (size_t axis = 0; axis < x.shape.size(); ++axis) {
    const bool reduced = IsReduced(axes, axis);
    (reduced ? shape.reduced : shape.kept).push_back(x.shape[axis]);
    (reduced ? shape.reduced_strides : shape.kept_strides).push_back(x.strides[axis]);
  }
  return shape;
}

}  // namespace kjudge
