#include "kernels/core/ops/rows.h"

#include "kernels/core/ops/elementwise.h"

namespace kjudge {
namespace {

constexpr double kDefaultEpsilon = 1e-5;

Inference RowInference(const Operand& x, double flops_each) {
  const RowShape shape = RowShapeOf(x);
  const int64_t rows = ElementCount(shape.outer);
  return {.output = Operand::Contiguous(x.dtype, x.shape),
          .flops = flops_each * static_cast<double>(ElementCount(x.shape)),
          .pieces = static_cast<double>(rows),
          .extents = {{"rows", rows}, {"width", shape.width}}};
}

absl::StatusOr<Inference> InferSoftmax(Problem& problem) {
  return RowInference(problem.inputs[0], 40);
}

// x, a weight, and for layer_norm a bias.
absl::StatusOr<Inference> InferNorm(Problem& problem) {
  KJ_RETURN_IF_ERROR(CheckOneDType(problem.inputs));
  const Operand& x = problem.inputs[0];
  if (x.shape.empty()) return Invalid("needs an input of rank 1 or more");
  for (size_t i = 1; i < problem.inputs.size(); ++i) {
    if (problem.inputs[i].shape != Dims{x.shape.back()}) {
      return Invalid("needs a ", i == 1 ? "weight" : "bias", " of shape ", x.shape.back(),
                     " to match ", FormatShape(x.shape), ", got ",
                     FormatShape(problem.inputs[i].shape));
    }
  }
  const double epsilon = AttributeOr(problem.attributes, "eps", kDefaultEpsilon);
  if (epsilon < 0) return Invalid("needs an eps of 0 or more, got ", epsilon);
  if (epsilon == kDefaultEpsilon) problem.attributes.erase("eps");
  return RowInference(x, 16);
}

}  // namespace

OpDefinition SoftmaxOp() {
  return {.name = "softmax",
          .fuel_name = "SoftmaxLastDim",
          .op_class = OpClass::kRow,
          .infer = InferSoftmax,
          .edge_cases = {"$0:scalar", "$0:3x0", "$0:5x1", "$0:67:o=1", "$0:16x64", "$0:33x257",
                         "$0:2x9x35:T", "$0:4x3:s=-3,1:o=9", "$0:2x5003"}};
}

OpDefinition LayerNormOp() {
  return {.name = "layer_norm",
          .fuel_name = "LayerNormLastDim",
          .op_class = OpClass::kRow,
          .arity = 3,
          .operand_names = "x, weight and bias",
          .attributes = {{"eps", AttributeType::kFloat}},
          .infer = InferNorm,
          .edge_cases = {"$0:3x0 $1:0 $2:0", "$0:5x1 $1:1 $2:1", "$0:301x2 $1:2 $2:2",
                         "$0:67:o=1 $1:67 $2:67:o=3", "$0:16x64 $1:64 $2:64",
                         "$0:33x257 $1:257 $2:257 eps=0.1", "$0:2x9x35:T $1:35:s=2 $2:35:s=0",
                         "$0:4x3:s=-3,1:o=9 $1:3:s=-1:o=2 $2:3", "$0:2x5003 $1:5003 $2:5003"}};
}

OpDefinition RmsNormOp() {
  return {.name = "rms_norm",
          .fuel_name = "RmsNormLastDim",
          .op_class = OpClass::kRow,
          .arity = 2,
          .operand_names = "x and weight",
          .attributes = {{"eps", AttributeType::kFloat}},
          .infer = InferNorm,
          .edge_cases = {"$0:3x0 $1:0", "$0:5x1 $1:1", "$0:301x2 $1:2", "$0:67:o=1 $1:67:o=3",
                         "$0:16x64 $1:64", "$0:33x257 $1:257 eps=0.1", "$0:2x9x35:T $1:35:s=2",
                         "$0:4x3:s=-3,1:o=9 $1:3:s=-1:o=2", "$0:2x5003 $1:5003"}};
}

RowShape RowShapeOf(const Operand& operand) {
  if (operand.shape.empty()) return {};
  return {.outer = {operand.shape.begin(), operand.shape.end() - 1},
          .outer_strides = {operand.strides.begin(), operand.strides.end() - 1},
          .width = operand.shape.back(),
          .step = operand.strides.back()};
}

double EpsilonOf(const CheckedProblem& problem) {
  return AttributeOr(problem.attributes(), "eps", kDefaultEpsilon);
}

}  // namespace kjudge
