#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace kjudge {

// As Printable, but its lines and tabs stay.
std::string PrintableLines(absl::string_view text);
// That, cut between two characters to at most so many bytes.
std::string PrintableWithin(absl::string_view text, size_t most_bytes);

// JSON of the same meaning, without the control characters that JSON allows in a string.
std::string PrintableJson(absl::string_view json);

// "kjudge: MESSAGE" on standard error, for a library that has no other way to tell its user.
void PrintWarning(absl::string_view message);

}  // namespace kjudge
