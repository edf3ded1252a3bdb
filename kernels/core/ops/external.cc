#include "kernels/core/ops/external.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "kernels/base/status.h"
#include "kernels/base/text.h"
#include "kernels/base/utf8.h"

namespace kjudge {
namespace {

absl::Status CheckIdentifier(absl::string_view what, absl::string_view name) {
  KJ_RETURN_IF_ERROR(CheckName(what, name));
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || IsBeyondAscii(c) || absl::StrContains("_.-", c);
  };
  if (std::ranges::all_of(name, plain)) return absl::OkStatus();
  return Invalid(what, " ", Quoted(name), " may have only letters, digits and _.-");
}

// Attributes become what their spelling reads back as, so that equal lines are equal problems.
absl::StatusOr<Inference> InferExternal(Problem& problem) {
  Attributes normal;
  for (const auto& [name, value] : problem.attributes) {
    KJ_RETURN_IF_ERROR(CheckIdentifier("attribute", name));
    const std::string text = FormatAttribute(value);
    KJ_RETURN_IF_ERROR(CheckName("attribute " + name, text));
    if (text.find_first_of(" #") != std::string::npos) {
      return Invalid("attribute ", name, " must be one word without #, got ", Quoted(text));
    }
    // Twice, since "-0.0" reads as a real, which is spelled as an integer.
    const Attribute read = ParseAttribute(FormatAttribute(ParseAttribute(text)));
    if (!normal.emplace(absl::AsciiStrToLower(name), read).second) {
      return Invalid("attribute ", Quoted(name), " is given twice");
    }
  }
  problem.attributes = std::move(normal);
  return Inference{.output = Operand::Contiguous(DType::kU8, {0})};
}

}  // namespace

const OpDefinition& ExternalOp() {
  static const auto* const kOp =
      new OpDefinition{.op_class = OpClass::kExternal, .infer = InferExternal};
  return *kOp;
}

absl::StatusOr<std::string> OwnOpName(absl::string_view name) {
  if (IsExternalOp(name)) {
    KJ_RETURN_IF_ERROR(CheckIdentifier("the op's name", name));
    return std::string(name);
  }
  KJ_ASSIGN_OR_RETURN(const OpDefinition* op, FindOp(name));
  return std::string(op->name);
}

}  // namespace kjudge
