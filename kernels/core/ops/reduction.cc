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

Dims TargetShape(const Attribute& shape) {
  const auto* dims = std::get_if<Dims>(&shape);
  return dims != nullptr ? *dims : Dims{};
}

// For a problem whose attributes are in normal form.
ReductionShape SplitAxes(const Problem& problem) {
  const Operand& x = problem.inputs[0];
  const Dims axes = AttributeOr(problem.attributes, "axes", Dims{});
  const auto to = problem.attributes.find("shape");
  Dims target = to != problem.attributes.end() ? TargetShape(to->second) : x.shape;
  target.insert(target.begin(), x.shape.size() - target.size(), 1);
  ReductionShape shape;
  for (size_t axis = 0; axis < x.shape.size(); ++axis) {
    const bool reduced =
        to != problem.attributes.end() ? target[axis] != x.shape[axis] : IsReduced(axes, axis);
    (reduced ? shape.reduced : shape.kept).push_back(x.shape[axis]);
    (reduced ? shape.reduced_strides : shape.kept_strides).push_back(x.strides[axis]);
  }
  return shape;
}

Inference ReductionInference(const Operand& x, Dims output) {
  const int64_t elements = ElementCount(x.shape);
  const int64_t runs = x.shape.empty() || elements == 0 ? 1 : elements / x.shape.back();
  const int64_t outputs = ElementCount(output);
  return {.output = Operand::Contiguous(x.dtype, std::move(output)),
          .flops = static_cast<double>(elements),
          .pieces = static_cast<double>(runs),
          .extents = {{"elements", elements}, {"outputs", outputs}}};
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
  return ReductionInference(x, std::move(output));
}

absl::StatusOr<Inference> InferReductionToShape(Problem& problem) {
  const Operand& x = problem.inputs[0];
  const auto to = problem.attributes.find("shape");
  if (to == problem.attributes.end()) {
    return Invalid("needs the shape to reduce to, as in shape=1,768");
  }
  Dims target = TargetShape(to->second);
  if (BroadcastShapes(target, x.shape).value_or(Dims{-1}) != x.shape) {
    return Invalid("needs a shape that broadcasts to ", FormatShape(x.shape), ", got ",
                   FormatShape(target), "; from the right, each size must be the input's or 1");
  }
  return ReductionInference(x, std::move(target));
}

// Nothing has no largest or smallest element.
template <absl::StatusOr<Inference> (*kInfer)(Problem&)>
absl::StatusOr<Inference> InferOfSomething(Problem& problem) {
  KJ_ASSIGN_OR_RETURN(Inference inference, kInfer(problem));
  if (ElementCount(SplitAxes(problem).reduced) == 0) {
    return Invalid("cannot reduce an axis of size 0, in shape ",
                   FormatShape(problem.inputs[0].shape));
  }
  return inference;
}

}  // namespace

OpDefinition ReductionOp(absl::string_view name, absl::string_view fuel_name) {
  return {
      .name = name,
      .fuel_name = fuel_name,
      .op_class = OpClass::kReduction,
      .attributes = {{"axes", AttributeType::kIntegers}, {"keepdim", AttributeType::kBool}},
      .infer = InferReduction,
      .edge_cases = {"$0:scalar", "$0:0x3 axes=0", "$0:0x3 axes=1", "$0:67:o=1", "$0:40003",
                     "$0:33x257 axes=0", "$0:33x257 axes=1 keepdim=true", "$0:9x35:T axes=1",
                     "$0:5x7x9 axes=0,2", "$0:5x7x9 axes=1", "$0:4x3:s=-3,1:o=9 axes=0",
                     "$0:5x19:s=0,2", "$0:9001x3 axes=0", "$0:1201x3 axes=1", "$0:5x8209 axes=0"},
      .large_edge_cases = {"$0:300007:o=1", "$0:4001x67 axes=0"}};
}

OpDefinition ExtremumOp(absl::string_view name, absl::string_view fuel_name) {
  OpDefinition op = ReductionOp(name, fuel_name);
  op.infer = InferOfSomething<InferReduction>;
  return op;
}

OpDefinition SumToShapeOp() {
  return {.name = "reduce_sum_to",
          .fuel_name = "ReduceSumTo",
          .op_class = OpClass::kReduction,
          .attributes = {{"shape", AttributeType::kShape}},
          .infer = InferReductionToShape,
          .edge_cases = {"$0:scalar shape=scalar", "$0:0x3 shape=3", "$0:67:o=1 shape=67",
                         "$0:40003 shape=1", "$0:33x257 shape=257", "$0:33x257 shape=33,1",
                         "$0:5x7x9:T shape=7,1", "$0:4x3:s=-3,1:o=9 shape=1,3",
                         "$0:5x19:s=0,2 shape=scalar"},
          .large_edge_cases = {"$0:300007:o=1 shape=1", "$0:4001x67 shape=67"}};
}

OpDefinition MaxToShapeOp() {
  OpDefinition op = SumToShapeOp();
  op.name = "reduce_max_to";
  op.fuel_name = "ReduceMaxTo";
  op.infer = InferOfSomething<InferReductionToShape>;
  return op;
}

ReductionShape ReductionShapeOf(const CheckedProblem& problem) {
  return SplitAxes(problem.problem());
}

}  // namespace kjudge
