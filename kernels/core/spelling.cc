#include "kernels/core/spelling.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/base/limits.h"
#include "kernels/base/text.h"
#include "kernels/core/ops/external.h"

namespace kjudge {
namespace {

template <typename Integer>
absl::StatusOr<Integer> ParseWhole(absl::string_view text, absl::string_view what) {
  if (Integer value = 0; absl::SimpleAtoi(text, &value)) return value;
  const absl::string_view digits = absl::StripPrefix(text, "-");
  const bool numeric = !digits.empty() && std::ranges::all_of(digits, absl::ascii_isdigit);
  return Invalid(what, " ", Quoted(text), numeric ? " overflows" : " is not a whole number");
}

absl::StatusOr<Dims> ParseDims(absl::string_view text, char separator, absl::string_view what) {
  Dims dims;
  for (const absl::string_view item : absl::StrSplit(text, separator)) {
    KJ_ASSIGN_OR_RETURN(dims.emplace_back(), ParseWhole<int64_t>(item, what));
  }
  return dims;
}

// `seen` collects the kinds of modifier so far, so that none silently overrides another.
absl::Status ApplyModifier(absl::string_view modifier, std::string& seen, Operand& operand) {
  const absl::string_view whole = modifier;
  char kind = 's';
  if (modifier == "t") {
    if (operand.shape.size() < 2) return Invalid(":T needs rank 2 or more");
    operand.strides = Operand::Transposed(operand.dtype, operand.shape).strides;
  } else if (absl::ConsumePrefix(&modifier, "s=")) {
    KJ_ASSIGN_OR_RETURN(operand.strides, ParseDims(modifier, ',', "stride"));
  } else if (absl::ConsumePrefix(&modifier, "o=")) {
    kind = 'o';
    KJ_ASSIGN_OR_RETURN(operand.offset, ParseWhole<int64_t>(modifier, "offset"));
  } else if (absl::ConsumePrefix(&modifier, "a=")) {
    kind = 'a';
    KJ_ASSIGN_OR_RETURN(operand.align_limit, ParseWhole<int>(modifier, "alignment"));
  } else {
    return Invalid("unknown layout ", Quoted(whole), "; use :T, :s=STRIDES, :o=OFFSET or :a=BYTES");
  }
  if (seen.find(kind) != std::string::npos) {
    return Invalid(Quoted(whole), " sets what an earlier part already set");
  }
  seen.push_back(kind);
  return absl::OkStatus();
}

absl::StatusOr<Operand> ParseOperandParts(absl::string_view word) {
  const std::string lower = absl::AsciiStrToLower(word);
  const std::vector<absl::string_view> sides = absl::StrSplit(lower, absl::MaxSplits('@', 1));
  const std::vector<absl::string_view> parts = absl::StrSplit(sides[0], ':');
  if (parts.size() < 2) return Invalid("an operand is DTYPE:SHAPE, such as f32:512x768");
  KJ_ASSIGN_OR_RETURN(const DType dtype, ParseDType(parts[0]));
  Dims shape;
  if (parts[1] != "scalar") {
    KJ_ASSIGN_OR_RETURN(shape, ParseDims(parts[1], 'x', "extent"));
  }
  Operand operand = Operand::Contiguous(dtype, std::move(shape));
  std::string seen;
  for (size_t i = 2; i < parts.size(); ++i) {
    KJ_RETURN_IF_ERROR(ApplyModifier(parts[i], seen, operand));
  }
  if (sides.size() > 1) {
    KJ_RETURN_IF_ERROR(CheckDeviceName(sides[1]));
    operand.device = std::string(sides[1]);
  }
  return operand;
}

void AppendOperand(const Operand& operand, std::string& out) {
  absl::StrAppend(&out, " ", NameOf(operand.dtype), operand.shape.empty() ? ":scalar" : "");
  for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
    absl::StrAppend(&out, axis == 0 ? ":" : "x", operand.shape[axis]);
  }
  if (operand.strides != Operand::Contiguous(operand.dtype, operand.shape).strides) {
    if (operand.shape.size() >= 2 &&
        operand.strides == Operand::Transposed(operand.dtype, operand.shape).strides) {
      out += ":T";
    } else {
      absl::StrAppend(&out, ":s=", absl::StrJoin(operand.strides, ","));
    }
  }
  if (operand.offset != 0) absl::StrAppend(&out, ":o=", operand.offset);
  if (operand.align_limit != kFullAlignment) absl::StrAppend(&out, ":a=", operand.align_limit);
  if (!operand.device.empty()) absl::StrAppend(&out, "@", operand.device);
}

template <typename Transform>
std::string Spell(const CheckedProblem& problem, Transform transform) {
  std::string line;
  line.reserve(63);
  line = problem.op();
  for (const Operand& input : problem.inputs()) AppendOperand(transform(input), line);
  for (const auto& [name, value] : problem.attributes()) {
    absl::StrAppend(&line, " ", name, "=", FormatAttribute(value));
  }
  return line;
}

}  // namespace

absl::StatusOr<Operand> ParseOperand(absl::string_view word) {
  absl::StatusOr<Operand> operand = ParseOperandParts(word);
  if (!operand.ok()) return Located(operand.status(), Quoted(word));
  return operand;
}

absl::Status ParseAttributeWord(absl::string_view word, Attributes& attributes) {
  const std::pair<absl::string_view, absl::string_view> sides =
      absl::StrSplit(word, absl::MaxSplits('=', 1));
  if (sides.first.empty() || sides.second.empty()) {
    return Invalid(Quoted(word), " is not an attribute such as axes=1 (no spaces around =)");
  }
  KJ_RETURN_IF_ERROR(CheckName("an attribute's name", sides.first));
  if (!attributes.emplace(absl::AsciiStrToLower(sides.first), ParseAttribute(sides.second))
           .second) {
    return Invalid("attribute ", Quoted(sides.first), " is given twice");
  }
  return absl::OkStatus();
}

absl::StatusOr<CheckedProblem> ParseProblem(absl::string_view line) {
  if (line.size() > kMaxLineBytes)
    return Invalid("a problem's line is above the limit of ", kMaxLineBytes, " bytes");
  const std::vector<absl::string_view> words =
      absl::StrSplit(line, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
  if (words.empty()) return Invalid("no problem given; one is: matmul f32:512x768 f32:768x3072");
  KJ_RETURN_IF_ERROR(OwnOpName(words[0]).status());
  Problem problem{.op = std::string(words[0])};
  for (size_t i = 1; i < words.size(); ++i) {
    if (words[i].find('=') < words[i].find(':')) {
      KJ_RETURN_IF_ERROR(ParseAttributeWord(words[i], problem.attributes));
      continue;
    }
    KJ_ASSIGN_OR_RETURN(problem.inputs.emplace_back(), ParseOperand(words[i]));
  }
  return CheckedProblem::From(std::move(problem));
}

std::string FormatProblem(const CheckedProblem& problem) { return Spell(problem, std::identity{}); }

std::string ProblemKey(const CheckedProblem& problem) { return Spell(problem, Canonical); }

}  // namespace kjudge
