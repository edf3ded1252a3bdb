#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>

#include "absl/strings/string_view.h"
#include "kernels/core/operand.h"

namespace kjudge {

using Attribute = std::variant<bool, int64_t, double, std::string, Dims>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

enum class AttributeType : uint8_t { kBool, kFloat, kIntegers, kShape, kWord, kDType };

// The type follows from the text: true, 3, 1e-5, 0,1, or any other word.
Attribute ParseAttribute(absl::string_view text);
std::string FormatAttribute(const Attribute& value);

// Converts to the type that an op declares: 1 is also a float and a list of one. A shape is
// a list, or the word "scalar".
absl::StatusOr<Attribute> Coerce(const Attribute& value, AttributeType type);

// The attribute, already coerced to T, or `fallback` when it is absent.
template <typename T>
T AttributeOr(const Attributes& attributes, const char* name, const T& fallback) {
  const auto found = attributes.find(name);
  return found == attributes.end() ? fallback : std::get<T>(found->second);
}

}  // namespace kjudge
