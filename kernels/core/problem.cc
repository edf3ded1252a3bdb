#include "kernels/core/problem.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "kernels/base/limits.h"
#include "kernels/base/text.h"
#include "kernels/core/op.h"
#include "kernels/core/ops/external.h"

namespace kjudge {
namespace {

absl::Status UnknownAttribute(const OpDefinition& op, absl::string_view name) {
  std::vector<std::string> known;
  known.reserve(op.attributes.size());
  for (const AttributeSpec& spec : op.attributes) known.emplace_back(spec.name);
  return Invalid(op.name, " has no attribute ", Quoted(name), Suggestion(name, known),
                 "; it takes ", known.empty() ? "none" : absl::StrJoin(known, ", "));
}

absl::Status CoerceAttributes(const OpDefinition& op, Attributes& attributes) {
  for (auto& [name, value] : attributes) {
    const auto spec =
        std::ranges::find(op.attributes, absl::string_view(name), &AttributeSpec::name);
    if (spec == op.attributes.end()) return UnknownAttribute(op, name);
    absl::StatusOr<Attribute> coerced = Coerce(value, spec->type);
    if (!coerced.ok()) return Located(coerced.status(), op.name, " attribute ", name);
    value = *std::move(coerced);
  }
  return absl::OkStatus();
}

absl::Status CheckInput(Operand& input) {
  if (input.device == "cpu") input.device.clear();
  if (!input.device.empty()) KJ_RETURN_IF_ERROR(CheckDeviceName(input.device));
  return Validate(input);
}

}  // namespace

absl::Status CheckDeviceName(absl::string_view device) {
  KJ_RETURN_IF_ERROR(CheckName("a device's name", device));
  const size_t colon = device.find(':');
  const absl::string_view backend = device.substr(0, colon);
  const absl::string_view ordinal =
      colon == absl::string_view::npos ? "0" : device.substr(colon + 1);
  const auto plain = [](char c) { return absl::ascii_islower(c) || absl::ascii_isdigit(c); };
  if (backend.empty() || ordinal.empty() || !std::ranges::all_of(backend, plain) ||
      !std::ranges::all_of(ordinal, absl::ascii_isdigit)) {
    return Invalid(Quoted(device), " is not a device such as cpu or cuda:0");
  }
  return absl::OkStatus();
}

absl::Status CheckCounts(size_t operands, size_t attributes) {
  if (operands > kMaxOperands)
    return Invalid(operands, " operands are above the limit of ", kMaxOperands);
  if (attributes > kMaxAttributes)
    return Invalid(attributes, " attributes are above the limit of ", kMaxAttributes);
  return absl::OkStatus();
}

absl::StatusOr<CheckedProblem> CheckedProblem::From(Problem problem) {
  KJ_RETURN_IF_ERROR(CheckCounts(problem.inputs.size(), problem.attributes.size()));
  const bool external = IsExternalOp(problem.op);
  const OpDefinition* op = &ExternalOp();
  if (external) {
    KJ_RETURN_IF_ERROR(OwnOpName(problem.op).status());
  } else {
    KJ_ASSIGN_OR_RETURN(op, FindOp(problem.op));
    problem.op.assign(op->name.data(), op->name.size());
    const size_t most = op->arity + (op->takes_one_more ? 1 : 0);
    if (problem.inputs.size() < op->arity || problem.inputs.size() > most) {
      return Invalid(op->name, " takes ", op->arity,
                     op->takes_one_more ? absl::StrCat(" or ", most) : "",
                     most == 1 ? " operand" : " operands",
                     op->operand_names.empty() ? "" : absl::StrCat(" (", op->operand_names, ")"),
                     ", got ", problem.inputs.size());
    }
  }
  for (size_t i = 0; i < problem.inputs.size(); ++i) {
    KJ_RETURN_IF_ERROR(Located(CheckInput(problem.inputs[i]), problem.op, " operand ", i + 1));
  }
  if (!external) KJ_RETURN_IF_ERROR(CoerceAttributes(*op, problem.attributes));
  absl::StatusOr<Inference> inference = op->infer(problem);
  if (!inference.ok()) return Invalid(problem.op, " ", inference.status().message());
  KJ_RETURN_IF_ERROR(Located(Validate(inference->output), problem.op, " output"));
  return CheckedProblem(std::move(problem), *op, *std::move(inference));
}

bool CheckedProblem::external() const { return definition_->op_class == OpClass::kExternal; }

DTypes CheckedProblem::dtypes() const {
  DTypes dtypes;
  for (const Operand& input : inputs()) dtypes.push_back(input.dtype);
  if (!external()) dtypes.push_back(output().dtype);
  return dtypes;
}

int64_t CheckedProblem::TrafficBytes() const {
  int64_t bytes = DenseBytes(output());
  for (const Operand& input : inputs()) bytes += DistinctBytes(input);
  return bytes;
}

int64_t CheckedProblem::TensorBytes() const {
  int64_t bytes = DenseBytes(output());
  for (const Operand& input : inputs()) bytes += BufferBytes(input);
  return bytes;
}

CheckedProblem CheckedProblem::WithInputs(std::vector<Operand> inputs) const {
  Problem changed{.op = op(), .inputs = std::move(inputs), .attributes = attributes()};
  // Ops accept or refuse by dtypes, shapes and attributes alone, and those are unchanged.
  Inference inference = definition_->infer(changed).value();
  return {std::move(changed), *definition_, std::move(inference)};
}

CheckedProblem CheckedProblem::Canonical() const {
  std::vector<Operand> canonical;
  canonical.reserve(inputs().size());
  for (const Operand& input : inputs()) canonical.push_back(kjudge::Canonical(input));
  return WithInputs(std::move(canonical));
}

}  // namespace kjudge
