#include "kernels/base/lines.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace kjudge {

absl::StatusOr<std::string> PlainText(absl::string_view text, absl::string_view file_name,
                                      LineText form) {
  if (absl::StrContains(text, '\0'))
    return Invalid(file_name, " is UTF-16 or binary, not UTF-8 text; save it as UTF-8");
  if (form == LineText::kExact)
    return absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}, {"\uFEFF", ""}});
  // Editors add byte-order marks, and pasted text brings no-break spaces and multiplication signs.
  return absl::StrReplaceAll(text, {{"\r\n", "\n"},
                                    {"\r", "\n"},
                                    {"\uFEFF", ""},
                                    {"\u00A0", " "},
                                    {"\u202F", " "},
                                    {"\u00D7", "x"}});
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
