#include "kernels/base/limits.h"
#include "kernels/base/text.h"
#include "kernels/core/spelling.h"
#include "proto/convert.h"

namespace kjudge {
namespace {

static_assert(v1::DType_MAX == kDTypeCount && v1::DTYPE_BF16 == static_cast<int>(DType::kBF16));

absl::StatusOr<Operand> OperandFromProto(const v1::Operand& message) {
  KJ_ASSIGN_OR_RETURN(const DType dtype, DTypeFromProto(message.dtype()));
  Operand operand = Operand::Contiguous(dtype, {message.shape().begin(), message.shape().end()});
  if (!message.strides().empty())
    operand.strides.assign(message.strides().begin(), message.strides().end());
  operand.offset = message.offset();
  operand.device = message.device();
  if (message.align_bytes() != 0) operand.align_limit = message.align_bytes();
  return operand;
}

struct AttributeWriter {
  v1::Attribute* message;

  void operator()(bool value) const { message->set_flag(value); }
  void operator()(int64_t value) const { message->set_integer(value); }
  void operator()(double value) const { message->set_real(value); }
  void operator()(const std::string& value) const { message->set_text(value); }
  void operator()(const Dims& value) const {
    message->mutable_integers()->mutable_values()->Add(value.begin(), value.end());
  }
};

absl::StatusOr<Attribute> AttributeFromProto(const v1::Attribute& message) {
  KJ_RETURN_IF_ERROR(CheckName("an attribute's name", message.name()));
  switch (message.value_case()) {
    case v1::Attribute::kFlag:
      return Attribute(message.flag());
    case v1::Attribute::kInteger:
      return Attribute(message.integer());
    case v1::Attribute::kReal:
      return Attribute(message.real());
    case v1::Attribute::kText:
      return Attribute(message.text());
    case v1::Attribute::kIntegers:
      return Attribute(
          Dims(message.integers().values().begin(), message.integers().values().end()));
    case v1::Attribute::VALUE_NOT_SET:
      break;
  }
  return Invalid("attribute ", Quoted(message.name()), " has no value");
}

}  // namespace

void ToProto(const Operand& operand, v1::Operand* message) {
  message->set_dtype(static_cast<v1::DType>(operand.dtype));
  message->mutable_shape()->Add(operand.shape.begin(), operand.shape.end());
  message->mutable_strides()->Add(operand.strides.begin(), operand.strides.end());
  message->set_offset(operand.offset);
  if (!operand.device.empty()) message->set_device(operand.device);
  if (operand.align_limit != kFullAlignment) message->set_align_bytes(operand.align_limit);
}

void ToProto(const CheckedProblem& problem, v1::Problem* message) {
  message->set_op(problem.op());
  for (const Operand& input : problem.inputs()) ToProto(input, message->add_inputs());
  for (const auto& [name, value] : problem.attributes()) {
    v1::Attribute* attribute = message->add_attributes();
    attribute->set_name(name);
    std::visit(AttributeWriter{attribute}, value);
  }
}

absl::StatusOr<DType> DTypeFromProto(int number) {
  if (number >= 1 && number <= kDTypeCount) return static_cast<DType>(number);
  return Invalid("unknown dtype number ", number, "; they run from 1 to ", kDTypeCount);
}

absl::StatusOr<DTypes> DTypesFromProto(const google::protobuf::RepeatedField<int>& numbers) {
  DTypes dtypes;
  for (const int number : numbers) {
    KJ_ASSIGN_OR_RETURN(dtypes.emplace_back(), DTypeFromProto(number));
  }
  return dtypes;
}

absl::StatusOr<CheckedProblem> FromProto(const v1::Problem& message) {
  if (!message.line().empty()) {
    if (message.op().empty() && message.inputs().empty() && message.attributes().empty()) {
      return ParseProblem(message.line());
    }
    return Invalid("a problem has either a line or an op with inputs, not both");
  }
  KJ_RETURN_IF_ERROR(CheckCounts(message.inputs().size(), message.attributes().size()));
  Problem problem{.op = message.op()};
  problem.inputs.reserve(message.inputs().size());
  for (const v1::Operand& input : message.inputs()) {
    KJ_ASSIGN_OR_RETURN(problem.inputs.emplace_back(), OperandFromProto(input));
  }
  for (const v1::Attribute& attribute : message.attributes()) {
    KJ_ASSIGN_OR_RETURN(Attribute value, AttributeFromProto(attribute));
    if (!problem.attributes.emplace(attribute.name(), std::move(value)).second) {
      return Invalid("attribute ", Quoted(attribute.name()), " is given twice");
    }
  }
  return CheckedProblem::From(std::move(problem));
}

absl::StatusOr<std::vector<CheckedProblem>> FromProto(
    const google::protobuf::RepeatedPtrField<v1::Problem>& messages) {
  if (std::cmp_greater(messages.size(), kMaxProblemsPerCall)) {
    return Invalid(messages.size(), " problems are above the limit of ", kMaxProblemsPerCall,
                   " a call");
  }
  std::vector<CheckedProblem> problems;
  problems.reserve(messages.size());
  for (const v1::Problem& message : messages) {
    absl::StatusOr<CheckedProblem> problem = FromProto(message);
    if (!problem.ok()) return Located(problem.status(), "problem ", problems.size() + 1);
    problems.push_back(*std::move(problem));
  }
  return problems;
}

void ToProto(const Placement& placement, v1::Placement* message) {
  message->set_device(placement.device);
  message->set_device_class(placement.device_class);
  message->set_catalogue(placement.catalogue);
  message->set_host(placement.host);
}

Placement FromProto(const v1::Placement& message) {
  return {message.device(), message.device_class(), message.catalogue(), message.host()};
}

void ToProto(const Constraints& constraints, v1::Constraints* message) {
  const Requirements& wanted = constraints.requirements;
  v1::Requirements* requirements = message->mutable_requirements();
  if (wanted.max_error) requirements->set_max_error(*wanted.max_error);
  if (wanted.max_workspace_bytes)
    requirements->set_max_workspace_bytes(*wanted.max_workspace_bytes);
  requirements->set_deterministic(wanted.deterministic);
  requirements->set_threads(wanted.threads);
  for (const Placement& placement : constraints.placements)
    ToProto(placement, message->add_placements());
}

absl::StatusOr<Constraints> FromProto(const v1::Constraints& message) {
  const v1::Requirements& wanted = message.requirements();
  Constraints constraints{
      .requirements = {.deterministic = wanted.deterministic(), .threads = wanted.threads()}};
  if (wanted.has_max_error()) constraints.requirements.max_error = wanted.max_error();
  if (wanted.has_max_workspace_bytes())
    constraints.requirements.max_workspace_bytes = wanted.max_workspace_bytes();
  for (const v1::Placement& placement : message.placements())
    constraints.placements.push_back(FromProto(placement));
  KJ_RETURN_IF_ERROR(Validate(constraints));
  return constraints;
}

}  // namespace kjudge
