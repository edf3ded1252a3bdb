#include "client/cli/files/npy_header.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/base/text.h"

namespace kjudge {
namespace {

struct NpyType {
  absl::string_view code;
  DType dtype;
};

constexpr std::array<NpyType, 11> kNpyTypes = {{
    {"f8", DType::kF64},
    {"f4", DType::kF32},
    {"f2", DType::kF16},
    {"V2", DType::kBF16},
    {"i8", DType::kI64},
    {"i4", DType::kI32},
    {"i2", DType::kI16},
    {"i1", DType::kI8},
    {"u4", DType::kU32},
    {"u1", DType::kU8},
    {"b1", DType::kBool},
}};

bool ConsumeToken(absl::string_view& text, absl::string_view token) {
  text = absl::StripLeadingAsciiWhitespace(text);
  return absl::ConsumePrefix(&text, token);
}

// A quoted string or a tuple, without its delimiters; or a bare word.
absl::string_view ConsumeLiteral(absl::string_view& text) {
  absl::string_view ends = ",}";
  if (ConsumeToken(text, "'")) {
    ends = "'";
  } else if (ConsumeToken(text, "\"")) {
    ends = "\"";
  } else if (ConsumeToken(text, "(")) {
    ends = ")";
  }
  const absl::string_view literal = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(literal.size());
  if (ends.size() == 1) absl::ConsumePrefix(&text, ends);
  return absl::StripAsciiWhitespace(literal);
}

using Dictionary = std::map<absl::string_view, absl::string_view>;

absl::StatusOr<Dictionary> ParseDictionary(absl::string_view text) {
  absl::Status malformed = Invalid("its header is malformed: ", Quoted(text));
  Dictionary entries;
  if (!ConsumeToken(text, "{")) return malformed;
  while (!ConsumeToken(text, "}")) {
    const absl::string_view key = ConsumeLiteral(text);
    if (!ConsumeToken(text, ":")) return malformed;
    if (ConsumeToken(text, "["))
      return Invalid("it holds a structured array; save one field of numbers");
    entries[key] = ConsumeLiteral(text);
    ConsumeToken(text, ",");
  }
  if (!entries.contains("descr") || !entries.contains("shape") ||
      (entries["fortran_order"] != "True" && entries["fortran_order"] != "False")) {
    return malformed;
  }
  return entries;
}

absl::StatusOr<Dims> ParseTuple(absl::string_view text) {
  Dims shape;
  for (const absl::string_view item : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    // Python 2 wrote long integers with an L.
    if (!absl::SimpleAtoi(absl::StripSuffix(absl::StripAsciiWhitespace(item), "L"),
                          &shape.emplace_back())) {
      return Invalid("its shape ", Quoted(text), " overflows or is not a list of whole numbers");
    }
  }
  return shape;
}

}  // namespace

absl::StatusOr<NpyHeader> ParseNpyHeader(absl::string_view text) {
  KJ_ASSIGN_OR_RETURN(Dictionary entries, ParseDictionary(text));
  absl::string_view code = entries["descr"];
  const bool big_endian = absl::StartsWith(code, ">");
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  const auto* type = std::ranges::find(kNpyTypes, code, &NpyType::code);
  if (type == kNpyTypes.end()) {
    return Invalid("its dtype ", Quoted(entries["descr"]),
                   " is not supported; use float64, float32, float16, bfloat16, int64, int32, "
                   "int16, int8, uint32, uint8 or bool");
  }
  KJ_ASSIGN_OR_RETURN(const Dims shape, ParseTuple(entries["shape"]));
  Operand operand = Operand::Contiguous(type->dtype, shape);
  if (entries["fortran_order"] == "True") {
    operand.strides = Operand::Contiguous(type->dtype, {shape.rbegin(), shape.rend()}).strides;
    std::ranges::reverse(operand.strides);
  }
  KJ_RETURN_IF_ERROR(Validate(operand));
  return NpyHeader{std::move(operand), big_endian};
}

absl::StatusOr<std::string> FormatNpyHeader(const Operand& operand) {
  const auto* type = std::ranges::find(kNpyTypes, operand.dtype, &NpyType::dtype);
  if (type == kNpyTypes.end()) return Invalid("a .npy file cannot hold ", NameOf(operand.dtype));
  return absl::StrCat("{'descr': '", BytesOf(operand.dtype) == 1 ? "|" : "<", type->code,
                      "', 'fortran_order': False, 'shape': (", absl::StrJoin(operand.shape, ", "),
                      operand.shape.size() == 1 ? "," : "", "), }");
}

}  // namespace kjudge
