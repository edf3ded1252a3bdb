#include "kernels/core/attribute.h"

#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "kernels/base/text.h"

namespace kjudge {
namespace {

struct AttributeFormatter {
  std::string operator()(bool value) const { return value ? "true" : "false"; }
  std::string operator()(int64_t value) const { return absl::StrCat(value); }
  std::string operator()(const std::string& value) const { return value; }
  std::string operator()(const Dims& value) const { return absl::StrJoin(value, ","); }
  std::string operator()(double value) const {
    std::array<char, 32> digits{};  // The shortest text that reads back exactly.
    return {digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr};
  }
};

absl::Status NotOfType(const Attribute& value, absl::string_view wanted) {
  return Invalid("must be ", wanted, ", got ", Quoted(FormatAttribute(value)));
}

// Takes 3x1, as operands spell it, besides 3,1.
absl::StatusOr<Attribute> AsShape(const Attribute& value) {
  const std::string text = absl::AsciiStrToLower(FormatAttribute(value));
  if (text.empty() || text == "scalar") return Attribute(std::string("scalar"));
  Dims shape;
  for (const absl::string_view item : absl::StrSplit(text, absl::ByAnyChar(",x"))) {
    if (std::holds_alternative<double>(value) || !absl::SimpleAtoi(item, &shape.emplace_back()) ||
        shape.back() < 0) {
      return NotOfType(value, "sizes separated by commas, or scalar");
    }
  }
  return Attribute(std::move(shape));
}

}  // namespace

Attribute ParseAttribute(absl::string_view text) {
  if (absl::EqualsIgnoreCase(text, "true")) return true;
  if (absl::EqualsIgnoreCase(text, "false")) return false;
  if (int64_t integer = 0; absl::SimpleAtoi(text, &integer)) return integer;
  // The shape 0x3 is not a hexadecimal number.
  const bool has_x = text.find_first_of("xX") != absl::string_view::npos;
  if (double real = 0; !has_x && absl::SimpleAtod(text, &real)) return real;
  Dims list;
  for (const absl::string_view item : absl::StrSplit(text, ',')) {
    if (!absl::SimpleAtoi(item, &list.emplace_back())) return std::string(text);
  }
  return list;
}

std::string FormatAttribute(const Attribute& value) {
  return std::visit(AttributeFormatter{}, value);
}

absl::StatusOr<Attribute> Coerce(const Attribute& value, AttributeType type) {
  const auto* integer = std::get_if<int64_t>(&value);
  switch (type) {
    case AttributeType::kBool:
      if (integer != nullptr && (*integer == 0 || *integer == 1)) return Attribute(*integer == 1);
      if (std::holds_alternative<bool>(value)) return value;
      return NotOfType(value, "true or false");
    case AttributeType::kFloat:
      if (integer != nullptr) return Attribute(static_cast<double>(*integer));
      if (const auto* real = std::get_if<double>(&value); real != nullptr && std::isfinite(*real)) {
        return Attribute(*real + 0.0);  // -0 becomes 0, as its spelling would read back.
      }
      return NotOfType(value, "a finite number");
    case AttributeType::kIntegers:
      if (integer != nullptr) return Attribute(Dims{*integer});
      if (std::holds_alternative<Dims>(value)) return value;
      return NotOfType(value, "integers separated by commas");
    case AttributeType::kShape:
      return AsShape(value);
    case AttributeType::kWord:
      return Attribute(absl::AsciiStrToLower(FormatAttribute(value)));
    case AttributeType::kDType:
      break;
  }
  KJ_ASSIGN_OR_RETURN(const DType dtype, ParseDType(FormatAttribute(value)));
  return Attribute(std::string(NameOf(dtype)));
}

}  // namespace kjudge
