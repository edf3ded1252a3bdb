#include "kernels/core/op.h"

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "kernels/core/ops/elementwise.h"
#include "kernels/core/ops/matmul.h"
#include "kernels/core/ops/reduction.h"
#include "kernels/core/ops/rows.h"
#include "kernels/core/text.h"

namespace kjudge {

const std::vector<OpDefinition>& BuiltInOps() {
  // Never destroyed, so that threads still running at exit may use it.
  static const auto* const kOps = new std::vector<OpDefinition>{
      MatmulOp(),
      BinaryOp("add", "AddElementwise"),
      BinaryOp("mul", "MulElementwise"),
      UnaryOp("neg", "NegElementwise"),
      UnaryOp("relu", "ReluElementwise"),
      TranscendentalOp("gelu_tanh", "GeluTanhElementwise"),
      ReductionOp("sum", "SumReduce"),
      SoftmaxOp(),
      LayerNormOp(),
      CopyOp(),
      CastOp(),
  };
  return *kOps;
}

absl::StatusOr<const OpDefinition*> FindOp(absl::string_view name) {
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

}  // namespace kjudge
