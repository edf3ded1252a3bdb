#include "server/daemon/config_file.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "kernels/base/files.h"
#include "kernels/base/lines.h"

// CLI11 reads the values, but a line at a time and without comments: it knows no line numbers, and
// would end a password at a # in it.
namespace kjudge {
namespace {

// Of pasted no-break spaces too, which would make an absolute path a relative one.
absl::string_view Trimmed(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  while (absl::ConsumePrefix(&text, "\u00A0") || absl::ConsumeSuffix(&text, "\u00A0"))
    text = absl::StripAsciiWhitespace(text);
  return text;
}

// A comment starts after a space or a closing quote.
absl::StatusOr<absl::string_view> BeforeComment(absl::string_view written) {
  const absl::string_view text = Trimmed(written);
  if (!absl::StartsWith(text, "\"") && !absl::StartsWith(text, "'")) {
    const size_t comment = std::min(written.find(" #"), written.find("\t#"));
    return Trimmed(written.substr(0, comment));
  }
  const size_t close = text.find(text[0], 1);
  if (close == absl::string_view::npos) return Invalid("the quote is not closed");
  const absl::string_view rest = Trimmed(text.substr(close + 1));
  if (!rest.empty() && rest[0] != '#') return Invalid("there is text after the closing quote");
  return text.substr(0, close + 1);
}

absl::StatusOr<std::vector<std::string>> ParseValues(absl::string_view written) {
  KJ_ASSIGN_OR_RETURN(const absl::string_view text, BeforeComment(written));
  // An IPv6 address starts with a bracket too, but ends with its port.
  const bool is_list = absl::StartsWith(text, "[") && absl::EndsWith(text, "]");
  if (is_list && std::ranges::count(text, '"') % 2 != 0) return Invalid("the quote is not closed");
  CLI::ConfigTOML reader;
  reader.comment('\0');
  if (!is_list) reader.arrayBounds('\n', '\n');  // Or commas and spaces would split a URL.
  std::istringstream line(absl::StrCat("key = ", text));
  std::vector<std::string> values = reader.from_config(line).at(0).inputs;
  if (is_list) std::ranges::for_each(values, [](auto& item) { item = std::string(Trimmed(item)); });
  std::erase(values, "");
  if (values.empty()) return Invalid("the value is empty");
  return values;
}

absl::StatusOr<std::string> ParseKey(absl::string_view line) {
  constexpr size_t kLongestKey = 32;
  const size_t equals = line.find('=');
  std::string key = absl::AsciiStrToLower(Trimmed(line.substr(0, equals)));
  std::ranges::replace(key, '_', '-');
  const auto fits = [](char c) { return absl::ascii_isalnum(c) || c == '-'; };
  if (equals == absl::string_view::npos || key.empty() || key.size() > kLongestKey ||
      !std::ranges::all_of(key, fits)) {
    return Invalid("expected KEY = VALUE, where KEY is a flag's name, as in: max-memory = 4G");
  }
  return key;
}

}  // namespace

absl::StatusOr<std::vector<Setting>> ReadConfigFile(const std::string& path) {
  KJ_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kSettingsFile));
  std::vector<Setting> settings;
  const auto add = [&](int64_t number, absl::string_view line) -> absl::Status {
    Setting& setting = settings.emplace_back(Setting{absl::StrCat(path, ":", number)});
    KJ_ASSIGN_OR_RETURN(setting.key, ParseKey(line));
    KJ_ASSIGN_OR_RETURN(setting.values, ParseValues(line.substr(line.find('=') + 1)));
    return absl::OkStatus();
  };
  KJ_RETURN_IF_ERROR(ForEachLine(text, path, add, LineText::kExact));
  return settings;
}

}  // namespace kjudge
