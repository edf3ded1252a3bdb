#include "server/formats/csv.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace kjudge {
namespace {

// A stray quote must not swallow the file.
constexpr size_t kLongestQuote = 1 << 17;

bool NeedsFormulaGuard(absl::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of("' "), text.size()));
  // East Asian spreadsheets take the wide forms too.
  constexpr std::array kStarts = {"=", "+", "-", "@", "\uFF1D", "\uFF0B", "\uFF0D", "\uFF20"};
  return std::ranges::any_of(kStarts,
                             [text](const char* start) { return absl::StartsWith(text, start); });
}

}  // namespace

std::optional<size_t> CsvReader::ReadField(size_t at, std::string& field) const {
  const std::string ends = {separator_, '\n'};
  const auto end_from = [&](size_t from) {
    return std::min(rest_.find_first_of(ends, from), rest_.size());
  };
  const size_t start = rest_.find_first_not_of(' ', at);
  if (start == absl::string_view::npos || rest_[start] != '"') {
    field = std::string(rest_.substr(at, end_from(at) - at));
    return end_from(at);
  }
  const absl::string_view reach = rest_.substr(0, start + kLongestQuote);
  for (at = start + 1;; ++at) {
    const size_t quote = reach.find('"', at);
    if (quote == absl::string_view::npos) return std::nullopt;
    absl::StrAppend(&field, reach.substr(at, quote - at));
    at = quote + 1;
    if (at == rest_.size() || rest_[at] != '"') break;
    field += '"';
  }
  const size_t end = end_from(at);
  return absl::StripAsciiWhitespace(rest_.substr(at, end - at)).empty() ? std::optional(end)
                                                                        : std::nullopt;
}

std::optional<size_t> CsvReader::ReadFields(std::vector<std::string>& fields) const {
  constexpr size_t kMostFields = 16'384;  // As many as a spreadsheet has. The rest are not kept.
  for (size_t at = 0;;) {
    std::string field;
    const std::optional<size_t> end = ReadField(at, field);
    absl::StripAsciiWhitespace(&field);
    if (fields.size() < kMostFields) fields.push_back(std::move(field));
    if (!end || *end == rest_.size() || rest_[*end] == '\n') return end;
    at = *end + 1;
  }
}

std::optional<CsvRecord> CsvReader::Next(IsComment is_comment) {
  while (!rest_.empty()) {
    CsvRecord record{.line = line_};
    const std::optional<size_t> end = ReadFields(record.fields);
    record.misquoted = !end;
    while (end && !record.fields.empty() && record.fields.back().empty()) record.fields.pop_back();
    // A quote in a comment does not reach into the next line.
    const bool comment = rest_[0] == '#' && is_comment(record);
    record.text = rest_.substr(0, end && !comment ? *end : rest_.find('\n'));
    line_ += 1 + std::ranges::count(record.text, '\n');
    rest_.remove_prefix(std::min(record.text.size() + 1, rest_.size()));
    if (!comment && !record.fields.empty()) return record;
  }
  return std::nullopt;
}

std::string CsvField(absl::string_view text) {
  std::string field = absl::StrCat(NeedsFormulaGuard(text) ? "'" : "", text);
  if (field.find_first_of(",;\t|\"#") == std::string::npos) return field;
  return absl::StrCat("\"", absl::StrReplaceAll(field, {{"\"", "\"\""}}), "\"");
}

absl::string_view WithoutFormulaGuard(absl::string_view field) {
  return absl::StartsWith(field, "'") && NeedsFormulaGuard(field) ? field.substr(1) : field;
}

}  // namespace kjudge
