#include "server/report/html.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "kernels/base/text.h"

namespace kjudge {

std::string Escaped(absl::string_view text) {
  return absl::StrReplaceAll(
      Printable(text),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string HtmlTable(const std::vector<std::string>& headings,
                      const std::vector<std::vector<std::string>>& rows, size_t most,
                      absl::string_view if_empty) {
  if (rows.empty()) return absl::StrCat("<p class=note>", Escaped(if_empty), "</p>\n");
  std::string html = "<div class=scroll><table>\n<tr>";
  const auto add_cell = [&](const char* tag, size_t column, absl::string_view text) {
    absl::StrAppend(&html, "<", tag, headings[column].starts_with('>') ? " class=number>" : ">",
                    Escaped(text), "</", tag, ">");
  };
  for (size_t i = 0; i < headings.size(); ++i)
    add_cell("th", i, absl::StripPrefix(headings[i], ">"));
  for (size_t row = 0; row < std::min(rows.size(), most); ++row) {
    html += "</tr>\n<tr>";
    for (size_t i = 0; i < headings.size(); ++i) add_cell("td", i, rows[row][i]);
  }
  html += "</tr>\n</table></div>\n";
  if (rows.size() > most)
    absl::StrAppend(&html, "<p class=note>And ", rows.size() - most, " more.</p>\n");
  return html;
}

}  // namespace kjudge
