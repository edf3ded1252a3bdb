#include "kernels/core/ops/elementwise.h"

#include <algorithm>

namespace kjudge {
namespace {

Inference ElementwiseInference(const Problem& problem, DType dtype, Dims shape, double flops_each) {
  const int64_t elements = ElementCount(shape);
  const bool one_run = std::ranges::all_of(problem.inputs, [&](const Operand& input) {
    return input.shape == shape && IsContiguous(input);
  });
  const int64_t runs = one_run || elements == 0 ? 1 : elements / shape.back();
  return {.output = Operand::Contiguous(dtype, std::move(shape)),
          .flops = flops_each * static_cast<double>(elements),
          .pieces = static_cast<double>(runs),
          .extents = {{"elements", elements}}};
}

absl::StatusOr<Inference> InferBinary(Problem& problem) {
  KJ_RETURN_IF_ERROR(CheckOneDType(problem));
  KJ_ASSIGN_OR_RETURN(Dims shape,
                      BroadcastShapes(problem.inputs[0].shape, problem.inputs[1].shape));
  return ElementwiseInference(problem, problem.inputs[0].dtype, std::move(shape), 1);
}

template <int kFlopsEach>
absl::StatusOr<Inference> InferUnary(Problem& problem) {
  const Operand& x = problem.inputs[0];
  return ElementwiseInference(problem, x.dtype, x.shape, kFlopsEach);
}

absl::StatusOr<Inference> InferCast(Problem& problem) {
  const auto to = AttributeOr<std::string>(problem.attributes, "to", "");
  if (to.empty()) return Invalid("needs the dtype to convert to, as in to=bf16");
  KJ_ASSIGN_OR_RETURN(const DType dtype, ParseDType(to));
  return ElementwiseInference(problem, dtype, problem.inputs[0].shape, 4);
}

}  // namespace

absl::Status CheckOneDType(const Problem& problem) {
  for (const Operand& input : problem.inputs) {
    if (input.dtype != problem.inputs[0].dtype) {
      return Invalid("needs operands of one dtype, got ", NameOf(problem.inputs[0].dtype), " and ",
                     NameOf(input.dtype), " (cast one first)");
    }
  }
  return absl::OkStatus();
}

OpDefinition BinaryOp(absl::string_view name, absl::string_view fuel_name) {
  return {
      .name = name,
      .fuel_name = fuel_name,
      .arity = 2,
      .infer = InferBinary,
      .edge_cases = {"$0:scalar $1:scalar", "$0:0x3 $1:3", "$0:1 $1:1", "$0:67:o=1 $1:67:o=3",
                     "$0:64x64 $1:64x64", "$0:33x257 $1:257", "$0:5x1x7 $1:3x1",
                     "$0:9x35:T $1:9x35:s=-35,1:o=280", "$0:40003 $1:scalar", "$0:40003 $1:40003"}};
}

OpDefinition UnaryOp(absl::string_view name, absl::string_view fuel_name) {
  return {.name = name,
          .fuel_name = fuel_name,
          .infer = InferUnary<1>,
          .edge_cases = {"$0:scalar", "$0:3x0", "$0:67:o=1", "$0:64x64", "$0:33x257:T",
                         "$0:4x3:s=-3,1:o=9", "$0:5x19:s=0,2", "$0:40003"}};
}

OpDefinition TranscendentalOp(absl::string_view name, absl::string_view fuel_name) {
  OpDefinition op = UnaryOp(name, fuel_name);
  op.infer = InferUnary<40>;
  return op;
}

OpDefinition CopyOp() {
  OpDefinition op = UnaryOp("copy", "Copy");
  op.op_class = OpClass::kMove;
  return op;
}

OpDefinition CastOp() {
  return {.name = "cast",
          .fuel_name = "Cast",
          .op_class = OpClass::kMove,
          .attributes = {{"to", AttributeType::kDType}},
          .infer = InferCast,
          .edge_cases = {"$0:scalar to=$out", "$0:3x0 to=$out", "$0:67:o=1 to=$out",
                         "$0:33x257:T to=$out", "$0:4x3:s=-3,1:o=9 to=$out", "$0:40003 to=$out"}};
}

}  // namespace kjudge
