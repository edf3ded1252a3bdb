#include "server/daemon/config_file.h"

#include <algorithm>

#include "server/base/settings_lines.h"

namespace kjudge {
namespace {

// A # inside a word is not a comment, since a password may have one.
absl::string_view BeforeComment(absl::string_view text) {
  return absl::StripAsciiWhitespace(text.substr(0, std::min(text.find(" #"), text.find("\t#"))));
}

bool IsQuoted(absl::string_view text) {
  return absl::StartsWith(text, "\"") || absl::StartsWith(text, "'");
}

absl::StatusOr<std::string> Unquoted(absl::string_view text) {
  if (!IsQuoted(text)) return std::string(text);
  const size_t close = text.find(text[0], 1);
  if (close == absl::string_view::npos) return Invalid("the quote is not closed");
  const absl::string_view rest = absl::StripAsciiWhitespace(text.substr(close + 1));
  if (!rest.empty() && rest[0] != '#') return Invalid("there is text after the closing quote");
  return std::string(text.substr(1, close - 1));
}

absl::StatusOr<std::vector<std::string>> ParseValues(absl::string_view written) {
  const absl::string_view trimmed = absl::StripAsciiWhitespace(written);
  const absl::string_view text = IsQuoted(trimmed) ? trimmed : BeforeComment(written);
  std::vector<absl::string_view> items = {text};
  // An IPv6 address starts with a bracket too, but ends with its port.
  if (absl::StartsWith(text, "[") && absl::EndsWith(text, "]"))
    items = absl::StrSplit(text.substr(1, text.size() - 2), ',', absl::SkipWhitespace());
  std::vector<std::string> values;
  for (const absl::string_view item : items) {
    KJ_ASSIGN_OR_RETURN(values.emplace_back(), Unquoted(absl::StripAsciiWhitespace(item)));
  }
  if (values.empty() || std::ranges::count(values, "") > 0) return Invalid("the value is empty");
  return values;
}

absl::StatusOr<Setting> ParseSetting(const SettingsLine& line) {
  constexpr size_t kLongestKey = 32;
  const absl::string_view text = line.text;
  const size_t equals = text.find('=');
  std::string key = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text.substr(0, equals)));
  std::ranges::replace(key, '_', '-');
  const auto fits = [](char c) { return absl::ascii_isalnum(c) || c == '-'; };
  if (equals == absl::string_view::npos || key.empty() || key.size() > kLongestKey ||
      !std::ranges::all_of(key, fits)) {
    return Invalid("expected KEY = VALUE, where KEY is a flag's name, as in: max-memory = 4G");
  }
  KJ_ASSIGN_OR_RETURN(std::vector<std::string> values, ParseValues(text.substr(equals + 1)));
  return Setting{line.place, std::move(key), std::move(values)};
}

}  // namespace

absl::StatusOr<std::vector<Setting>> ReadConfigFile(const std::string& path) {
  KJ_ASSIGN_OR_RETURN(const std::vector<SettingsLine> lines, ReadSettingsLines(path));
  std::vector<Setting> settings;
  for (const SettingsLine& line : lines) {
    absl::StatusOr<Setting> setting = ParseSetting(line);
    KJ_RETURN_IF_ERROR(Located(setting.status(), line.place));
    settings.push_back(*std::move(setting));
  }
  return settings;
}

}  // namespace kjudge
