#include "kernels/core/op.h"

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "kernels/base/text.h"
#include "kernels/core/op_fusion.h"
#include "kernels/core/ops/attention.h"
#include "kernels/core/ops/conv2d.h"
#include "kernels/core/ops/elementwise.h"
#include "kernels/core/ops/matmul.h"
#include "kernels/core/ops/reduction.h"
#include "kernels/core/ops/rows.h"

namespace kjudge {

const std::vector<OpDefinition>& BuiltInOps() {
  // Never destroyed, so that threads still running at exit may use it.
  static const auto* const kOps = new std::vector<OpDefinition>{
      MatmulOp(),
      LinearOp(),
      BinaryOp("add", "AddElementwise"),
      BinaryOp("sub", "SubElementwise"),
      BinaryOp("mul", "MulElementwise"),
      BinaryOp("div", "DivElementwise"),
      BinaryOp("maximum", "MaximumElementwise"),
      BinaryOp("minimum", "MinimumElementwise"),
      CostlyBinaryOp("pow", "PowElementwise"),
      CostlyBinaryOp("rem", "RemElementwise"),
      UnaryOp("relu", "ReluElementwise"),
      UnaryOp("neg", "NegElementwise"),
      UnaryOp("sqr", "SqrElementwise"),
      UnaryOp("sqrt", "SqrtElementwise"),
      UnaryOp("rsqrt", "RsqrtElementwise"),
      UnaryOp("recip", "RecipElementwise"),
      UnaryOp("abs", "AbsElementwise"),
      TranscendentalOp("tanh", "TanhElementwise"),
      TranscendentalOp("exp", "ExpElementwise"),
      TranscendentalOp("log", "LogElementwise"),
      TranscendentalOp("sin", "SinElementwise"),
      TranscendentalOp("cos", "CosElementwise"),
      TranscendentalOp("sigmoid", "SigmoidElementwise"),
      TranscendentalOp("silu", "SiluElementwise"),
      TranscendentalOp("gelu", "GeluElementwise"),
      TranscendentalOp("gelu_tanh", "GeluTanhElementwise"),
      TranscendentalOp("erf", "ErfElementwise"),
      UnaryOp("step", "StepElementwise"),
      UnaryOp("floor", "FloorElementwise"),
      UnaryOp("ceil", "CeilElementwise"),
      UnaryOp("round", "RoundElementwise"),
      UnaryOp("sign", "SignElementwise"),
      CompareOp("eq", "EqualElementwise"),
      CompareOp("ne", "NotEqualElementwise"),
      CompareOp("lt", "LessElementwise"),
      CompareOp("le", "LessEqualElementwise"),
      CompareOp("gt", "GreaterElementwise"),
      CompareOp("ge", "GreaterEqualElementwise"),
      ReductionOp("sum", "SumReduce"),
      ReductionOp("mean", "MeanReduce"),
      ExtremumOp("max", "MaxReduce"),
      ExtremumOp("min", "MinReduce"),
      SumToShapeOp(),
      MaxToShapeOp(),
      SoftmaxOp(),
      LayerNormOp(),
      RmsNormOp(),
      AttentionOp(),
      Conv2dOp(),
      CastOp(),
      CopyOp(),
      WhereOp(),
  };
  return *kOps;
}

absl::StatusOr<const OpDefinition*> FindOp(absl::string_view name) {
  // Every request looks its op up, nearly always by its own name.
  static const auto* const kByName = [] {
    auto* by_name = new absl::flat_hash_map<absl::string_view, const OpDefinition*>;
    for (const OpDefinition& op : BuiltInOps()) by_name->emplace(op.name, &op);
    return by_name;
  }();
  if (const auto found = kByName->find(name); found != kByName->end()) return found->second;
  for (const OpDefinition& op : BuiltInOps()) {
    if (absl::EqualsIgnoreCase(name, op.name) || absl::EqualsIgnoreCase(name, op.fuel_name)) {
      return &op;
    }
  }
  KJ_RETURN_IF_ERROR(CheckName("the op's name", name));
  std::vector<std::string> known;
  for (const OpDefinition& op : BuiltInOps()) known.emplace_back(op.name);
  return Invalid("unknown op ", Quoted(name), Suggestion(name, known), "; the ops are ",
                 absl::StrJoin(known, " "), ", and external ops, whose names have a dot");
}

const OpDefinition& IdentityOp() {
  static const OpDefinition* const kOp = FindOp(CopyOp().name).value();
  return *kOp;
}

}  // namespace kjudge
