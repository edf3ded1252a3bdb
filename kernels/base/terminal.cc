#include "kernels/base/terminal.h"

#include <iostream>

#include "absl/strings/str_format.h"
#include "kernels/base/text.h"
#include "kernels/base/utf8.h"

namespace kjudge {

std::string PrintableLines(absl::string_view text) {
  std::string printable;
  for (size_t end = 0; (end = text.find_first_of("\n\t")) != absl::string_view::npos;) {
    absl::StrAppend(&printable, Printable(text.substr(0, end)), text.substr(end, 1));
    text.remove_prefix(end + 1);
  }
  return printable + Printable(text);
}

std::string PrintableWithin(absl::string_view text, size_t most_bytes) {
  return std::string(FirstBytes(PrintableLines(FirstBytes(text, most_bytes)), most_bytes));
}

std::string PrintableJson(absl::string_view json) {
  std::string printable;
  for (const char c : json) {
    const auto byte = static_cast<unsigned char>(c);
    // U+0080 to U+009F are these bytes after 0xC2.
    const bool is_c1 = byte >= 0x80 && byte <= 0x9F && printable.ends_with('\xC2');
    if (is_c1) printable.pop_back();
    if (is_c1 || byte == 0x7F) {
      absl::StrAppendFormat(&printable, "\\u%04x", byte);
    } else {
      printable += c;
    }
  }
  return printable;
}

void PrintWarning(absl::string_view message) {
  std::cerr << absl::StrCat("kjudge: ", PrintableLines(message), "\n");
}

}  // namespace kjudge
