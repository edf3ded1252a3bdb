#include "kernels/base/lines.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "kernels/base/utf8.h"

namespace kjudge {

absl::StatusOr<std::string> PlainText(absl::string_view text, absl::string_view file_name,
                                      LineText form) {
  if (const size_t valid = Utf8Bytes(text.substr(0, text.find('\0'))); valid < text.size()) {
    return Invalid(file_name, " is not UTF-8 text: line ",
                   1 + std::ranges::count(text.substr(0, valid), '\n'),
                   " has other bytes, as in UTF-16 or an older code page; save it as UTF-8");
  }
  // Editors add byte-order marks, and pasted text brings no-break spaces and multiplication signs.
  std::vector<std::pair<absl::string_view, absl::string_view>> changes = {
      {"\r\n", "\n"}, {"\r", "\n"}, {"\uFEFF", ""}};
  if (form != LineText::kExact) changes.insert(changes.end(), {{"\u00A0", " "}, {"\u202F", " "}});
  if (form == LineText::kTidied) changes.emplace_back("\u00D7", "x");
  return absl::StrReplaceAll(text, changes);
}

absl::Status ForEachLine(
    absl::string_view text, absl::string_view file_name,
    absl::FunctionRef<absl::Status(int64_t number, absl::string_view line)> visit, LineText form) {
  KJ_ASSIGN_OR_RETURN(const std::string plain, PlainText(text, file_name, form));
  int64_t number = 0;
  for (const absl::string_view whole : absl::StrSplit(plain, '\n')) {
    ++number;
    const size_t end = form == LineText::kExact ? whole.size() : whole.find('#');
    const absl::string_view line = absl::StripAsciiWhitespace(whole.substr(0, end));
    if (line.empty() || line[0] == '#') continue;
    KJ_RETURN_IF_ERROR(Located(visit(number, line), file_name, ":", number));
  }
  return absl::OkStatus();
}

std::vector<absl::string_view> SplitWords(absl::string_view line) {
  return absl::StrSplit(line, absl::ByAnyChar(" \t\f\v"), absl::SkipEmpty());
}

}  // namespace kjudge
