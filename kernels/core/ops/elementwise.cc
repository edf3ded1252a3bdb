#include "kernels/core/ops/elementwise.h"

#include <algorithm>
#include "kernels/base/checked_math.h"

namespace kjudge {
namespace {

Inference ElementwiseInference(const Problem& problem, DType dtype, Dims shape, double flops_each) {
  const int64_t elements = ElementCount(shape);
  const bool one_run = std::ranges::all_of(problem.inputs, [&](const Operand& input) {
    return input.shape == shape && IsContiguous(input);
  });
  const int64_t runs = one_run || elements == 0 ? 1 : elements / shape.back();
  Operand output = Operand::Contiguous(dtype, std::move(shape));
  const int64_t bytes = SaturatingMultiply(elements, BytesOf(dtype));
  return {.output = std::move(output),
          .flops = flops_each * static_cast<double>(elements),
          .pieces = static_cast<double>(runs),
          .extents = {{"elements", elements}, {"output_bytes", bytes}}};
}

template <int kFlopsEach>
absl::StatusOr<Inference> InferBinary(Problem& problem) {
  KJ_RETURN_IF_ERROR(CheckOneDType(problem.inputs));
  KJ_ASSIGN_OR_RETURN(Dims shape,
                      BroadcastShapes(problem.inputs[0].shape, problem.inputs[1].shape));
  return ElementwiseInference(problem, problem.inputs[0].dtype, std::move(shape), kFlopsEach);
}

absl::StatusOr<Inference> InferCompare(Problem& problem) {
  KJ_ASSIGN_OR_RETURN(Inference operands, InferBinary<2>(problem));
  return ElementwiseInference(problem, DType::kU8, std::move(operands.output.shape), 2);
}

absl::StatusOr<Inference> InferWhere(Problem& problem) {
  const std::vector<Operand>& inputs = problem.inputs;
  if (inputs[0].dtype != DType::kU8 && inputs[0].dtype != DType::kBool) {
    return Invalid("needs a condition of u8 or bool, got ", NameOf(inputs[0].dtype));
  }
  KJ_RETURN_IF_ERROR(CheckOneDType(std::span(inputs).subspan(1)));
  KJ_ASSIGN_OR_RETURN(const Dims values, BroadcastShapes(inputs[1].shape, inputs[2].shape));
  KJ_ASSIGN_OR_RETURN(Dims shape, BroadcastShapes(inputs[0].shape, values));
  return ElementwiseInference(problem, inputs[1].dtype, std::move(shape), 2);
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

absl::Status CheckOneDType(std::span<const Operand> operands) {
  for (const Operand& operand : operands) {
    if (operand.dtype != operands[0].dtype) {
      return Invalid("needs operands of one dtype, got ", NameOf(operands[0].dtype), " and ",
                     NameOf(operand.dtype), " (cast one first)");
    }
  }
  return absl::OkStatus();
}

OpDefinition BinaryOp(absl::string_view name, absl::string_view fuel_name) {
  return {
      .name = name,
      .fuel_name = fuel_name,
      .arity = 2,
      .infer = InferBinary<1>,
      .edge_cases = {"$0:scalar $1:scalar", "$0:0x3 $1:3", "$0:1 $1:1", "$0:67:o=1 $1:67:o=3",
                     "$0:32x32 $1:32x32", "$0:9x257 $1:257", "$0:5x1x7 $1:3x1",
                     "$0:19x35:T $1:19x35:s=-35,1:o=630", "$0:3x131:s=1,0 $1:3x131:s=131,-1:o=130",
                     "$0:9001 $1:scalar", "$0:9001 $1:9001"},
      .large_edge_cases = {"$0:1031x1031:s=0,1 $1:1031x1:o=1"}};
}

OpDefinition CostlyBinaryOp(absl::string_view name, absl::string_view fuel_name) {
  OpDefinition op = BinaryOp(name, fuel_name);
  op.infer = InferBinary<100>;
  return op;
}

OpDefinition CompareOp(absl::string_view name, absl::string_view fuel_name) {
  OpDefinition op = BinaryOp(name, fuel_name);
  op.infer = InferCompare;
  return op;
}

OpDefinition UnaryOp(absl::string_view name, absl::string_view fuel_name) {
  return {.name = name,
          .fuel_name = fuel_name,
          .infer = InferUnary<1>,
          .edge_cases = {"$0:scalar", "$0:3x0", "$0:67:o=1", "$0:32x32", "$0:19x257:T",
                         "$0:4x3:s=-3,1:o=9", "$0:5x19:s=0,2", "$0:9001"},
          .large_edge_cases = {"$0:1031x1031:s=3,1:o=1"}};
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
                         "$0:19x257:T to=$out", "$0:4x3:s=-3,1:o=9 to=$out", "$0:9001 to=$out"},
          .large_edge_cases = {"$0:5x210011:s=3,1:o=1 to=$out"}};
}

OpDefinition WhereOp() {
  return {
      .name = "where",
      .fuel_name = "Where",
      .op_class = OpClass::kMove,
      .arity = 3,
      .operand_names = "condition, a and b",
      .infer = InferWhere,
      .edge_cases = {"$0:scalar $1:scalar $2:scalar", "$0:0x3 $1:3 $2:1",
                     "$0:67:o=1 $1:67:o=3 $2:67", "$0:9x1 $1:9x257 $2:257",
                     "$0:19x35:T $1:19x35:s=-35,1:o=630 $2:19x35:T", "$0:9001 $1:9001 $2:scalar"},
      .large_edge_cases = {"$0:1031x1031:s=3,1:o=1 $1:1031 $2:1031x1"}};
}

}  // namespace kjudge
