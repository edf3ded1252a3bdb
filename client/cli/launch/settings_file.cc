#include "client/cli/launch/settings_file.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "kernels/base/files.h"
#include "kernels/base/lines.h"
#include "kernels/base/text.h"

namespace kjudge {
namespace {

constexpr absl::string_view kKernelSettings =
    "leave, rtol=NUMBER, atol=NUMBER, check=false and check=MODULE:FUNCTION";

bool IsDottedName(absl::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '.';
  });
}

bool IsKernelSetting(const std::string& word) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(word, absl::MaxSplits('=', 1));
  const auto& [name, value] = parts;
  const bool is_truth = value == "true" || value == "false";
  if (name == "leave") return is_truth || word == name;
  if (name == "check") {
    const std::vector<absl::string_view> names = absl::StrSplit(value, ':');
    return is_truth || (names.size() == 2 && std::ranges::all_of(names, IsDottedName));
  }
  double number = 0;
  return (name == "rtol" || name == "atol") && absl::SimpleAtod(value, &number) && number >= 0 &&
         std::isfinite(number);
}

absl::Status CheckSettingsLine(absl::string_view line) {
  const std::vector<absl::string_view> words = SplitWords(line);
  if (absl::StrContains(words[0], '=') || absl::EqualsIgnoreCase(words[0], "leave"))
    return Invalid("the line names no kernel before ", Quoted(words[0]));
  if (words.size() == 1)
    return Invalid(Quoted(words[0]), " has no settings; there are ", kKernelSettings);
  for (size_t i = 1; i < words.size(); ++i) {
    if (!IsKernelSetting(absl::AsciiStrToLower(words[i])))
      return Invalid(Quoted(words[i]), " is not a setting; there are ", kKernelSettings);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckKernelSettings(const std::string& path) {
  std::error_code error;
  if (std::filesystem::is_other(path, error))
    return Invalid(path, " is not a regular file, which every process could read");
  KJ_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kSettingsFile));
  bool is_empty = true;
  KJ_RETURN_IF_ERROR(ForEachLine(text, path, [&](int64_t, absl::string_view line) {
    is_empty = false;
    return CheckSettingsLine(line);
  }));
  if (is_empty) return Invalid(path, " names no kernel; a line is like: my_kernel rtol=1e-2");
  return absl::OkStatus();
}

}  // namespace kjudge
