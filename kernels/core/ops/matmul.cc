#include "kernels/core/ops/matmul.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "kernels/base/text.h"

namespace kjudge {
namespace {

Dims Leading(const Dims& dims) {
  return {dims.begin(), dims.end() - std::min<size_t>(dims.size(), 2)};
}

absl::Status InnerSizeMismatch(const Operand& a, const Operand& b) {
  std::string hint;
  if (b.shape.size() >= 2 && b.shape.back() == a.shape.back()) {
    Dims swapped = b.shape;
    std::swap(swapped.back(), swapped[swapped.size() - 2]);
    hint = absl::StrCat(" (did you mean ", FormatShape(swapped), ":T?)");
  }
  return Invalid("needs matching inner sizes, got ", FormatShape(a.shape), " and ",
                 FormatShape(b.shape), hint);
}

absl::StatusOr<MatmulShape> ShapeOfProduct(const Operand& a, const Operand& b) {
  if (a.shape.empty() || b.shape.empty()) return Invalid("needs operands of rank 1 or more");
  const size_t a_rank = a.shape.size();
  const size_t b_rank = b.shape.size();
  const size_t b_inner = b_rank > 1 ? b_rank - 2 : 0;
  if (a.shape.back() != b.shape[b_inner]) return InnerSizeMismatch(a, b);
  MatmulShape shape;
  KJ_ASSIGN_OR_RETURN(shape.batch, BroadcastShapes(Leading(a.shape), Leading(b.shape)));
  shape.m = a_rank > 1 ? a.shape[a_rank - 2] : 1;
  shape.n = b_rank > 1 ? b.shape.back() : 1;
  shape.k = a.shape.back();
  shape.a = {.batch = BroadcastStrides(Leading(a.shape), Leading(a.strides), shape.batch),
             .row = a_rank > 1 ? a.strides[a_rank - 2] : shape.k,
             .column = a.strides.back()};
  shape.b = {.batch = BroadcastStrides(Leading(b.shape), Leading(b.strides), shape.batch),
             .row = b.strides[b_inner],
             .column = b_rank > 1 ? b.strides.back() : 1};
  return shape;
}

int64_t LongestStride(const MatmulShape& shape) {
  const auto used = [](int64_t extent, int64_t stride) {
    return extent > 1 ? std::abs(stride) : 0;
  };
  return std::max({used(shape.m, shape.a.row), used(shape.k, shape.a.column),
                   used(shape.k, shape.b.row), used(shape.n, shape.b.column)});
}

absl::StatusOr<Inference> InferMatmul(Problem& problem) {
  const Operand& a = problem.inputs[0];
  const Operand& b = problem.inputs[1];
  const bool half_weights =
      a.dtype == DType::kF32 && (b.dtype == DType::kF16 || b.dtype == DType::kBF16);
  if (a.dtype != b.dtype && !half_weights) {
    return Invalid("needs operands of one dtype, or f32 times f16 or bf16, got ", NameOf(a.dtype),
                   " and ", NameOf(b.dtype));
  }
  KJ_ASSIGN_OR_RETURN(const MatmulShape shape, ShapeOfProduct(a, b));
  Dims output = shape.batch;
  if (a.shape.size() > 1) output.push_back(shape.m);
  if (b.shape.size() > 1) output.push_back(shape.n);
  const int64_t batch = ElementCount(shape.batch);
  const double flops = 2 * static_cast<double>(ElementCount(output)) * static_cast<double>(shape.k);
  return Inference{.output = Operand::Contiguous(a.dtype, std::move(output)),
                   .flops = flops,
                   .pieces = static_cast<double>(batch),
                   .extents = {{"m", shape.m},
                               {"n", shape.n},
                               {"k", shape.k},
                               {"batch", batch},
                               {"stride", LongestStride(shape)}}};
}

// In the order of Activation.
constexpr std::array<absl::string_view, 5> kActivations = {"none", "relu", "gelu", "gelu_tanh",
                                                           "silu"};

const absl::string_view* FindActivation(const Attributes& attributes) {
  return std::ranges::find(kActivations, AttributeOr<std::string>(attributes, "act", "none"));
}

absl::Status CheckLinearBias(const Operand& x, const Operand& weights, const Operand& bias) {
  if (bias.dtype != x.dtype && bias.dtype != weights.dtype) {
    return Invalid("needs a bias of its input's dtype or its weights', got ", NameOf(bias.dtype));
  }
  if (bias.shape != Dims{weights.shape.back()}) {
    return Invalid("needs a bias of shape ", weights.shape.back(), " to match weights of ",
                   FormatShape(weights.shape), ", got ", FormatShape(bias.shape));
  }
  return absl::OkStatus();
}

absl::StatusOr<Inference> InferLinear(Problem& problem) {
  const std::vector<Operand>& inputs = problem.inputs;
  if (inputs[1].shape.size() < 2) return Invalid("needs weights of shape k x n");
  KJ_ASSIGN_OR_RETURN(Inference inference, InferMatmul(problem));
  if (inputs.size() > 2) KJ_RETURN_IF_ERROR(CheckLinearBias(inputs[0], inputs[1], inputs[2]));
  const auto* activation = FindActivation(problem.attributes);
  if (activation == kActivations.end()) {
    return Invalid("has no activation ", Quoted(FormatAttribute(problem.attributes["act"])),
                   "; act is one of ", absl::StrJoin(kActivations, " "));
  }
  if (activation == kActivations.begin()) problem.attributes.erase("act");
  return inference;
}

}  // namespace

OpDefinition MatmulOp() {
  return {.name = "matmul",
          .fuel_name = "MatMul",
          .op_class = OpClass::kMatmul,
          .arity = 2,
          .infer = InferMatmul,
          .edge_cases = {"$0:1x1 $1:1x1",
                         "$0:3x0 $1:0x4",
                         "$0:0x5 $1:5x2",
                         "$0:7 $1:7",
                         "$0:7x13:o=1 $1:13x5:o=3",
                         "$0:32x32 $1:32x32",
                         "$0:1x131 $1:131x67:T",
                         "$0:37x19:T $1:19x1",
                         "$0:131x45:T $1:45x33:T",
                         "$0:3x5x7 $1:7x9",
                         "$0:2x1x4x6 $1:3x6x5:T",
                         "$0:6x5:s=11,2 $1:5x4:s=-4,1:o=16",
                         "$0:5x17x9:s=200,10,1 $1:5x9x21",
                         "$0:3x9 $1:9x515",
                         "$0:2x5x133:T $1:2x133x131",
                         "$0:259x3 $1:3x17",
                         "$0:3x29x67 $1:67",
                         "$0:15x1061 $1:1061x29:T",
                         "$0:10x83 $1:83x75",
                         "$0:19x531 $1:531x35"}};
}

OpDefinition LinearOp() {
  return {.name = "linear",
          .fuel_name = "FusedLinear",
          .op_class = OpClass::kMatmul,
          .arity = 2,
          .takes_one_more = true,
          .operand_names = "x, weights and bias",
          .attributes = {{"act", AttributeType::kWord}},
          .infer = InferLinear,
          .edge_cases = {"$0:1x1 $1:1x1 $2:1", "$0:3x0 $1:0x4 $2:4 act=silu", "$0:0x5 $1:5x2 $2:2",
                         "$0:7 $1:7x3 $2:3:s=0", "$0:7x13:o=1 $1:13x5:o=3 $2:5:o=1 act=relu",
                         "$0:1x131 $1:131x67:T $2:67 act=gelu",
                         "$0:31x45:T $1:45x33:T $2:33:s=-1:o=32 act=gelu_tanh",
                         "$0:2x1x4x6 $1:3x6x5:T $2:5:s=2", "$0:3x9 $1:9x515 $2:515 act=silu",
                         "$0:19x531 $1:531x35 $2:35 act=relu", "$0:9x32 $1:32x24:T $2:24",
                         "$0:2x0 $1:0x3 act=gelu", "$0:3x33 $1:33x21:T",
                         "$0:2x19x9 $1:9x35 act=silu", "$0:1x70 $1:70x13:T"}};
}

absl::string_view NameOf(Activation activation) {
  return kActivations.at(static_cast<size_t>(activation));
}

Activation ActivationOf(const CheckedProblem& problem) {
  return static_cast<Activation>(FindActivation(problem.attributes()) - kActivations.begin());
}

MatmulShape MatmulShapeOf(const CheckedProblem& problem) {
  return ShapeOfProduct(problem.inputs()[0], problem.inputs()[1]).value();
}

}  // namespace kjudge
