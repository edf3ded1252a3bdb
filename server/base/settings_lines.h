#pragma once

#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/base/host.h"

namespace kjudge {

struct SettingsLine {
  std::string place;  // "FILE:LINE".
  std::string text;
};

// The trimmed lines of a UTF-8 file, but for blank ones and those that start with #.
inline absl::StatusOr<std::vector<SettingsLine>> ReadSettingsLines(const std::string& path) {
  KJ_ASSIGN_OR_RETURN(const std::string content, ReadFile(path));
  if (absl::StrContains(content, '\0')) return Invalid(path, " is not text in UTF-8");
  const std::string text = absl::StrReplaceAll(absl::StripPrefix(content, "\xEF\xBB\xBF"),
                                               {{"\r\n", "\n"}, {"\r", "\n"}});
  std::vector<SettingsLine> lines;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (!line.empty() && line[0] != '#')
      lines.push_back({absl::StrCat(path, ":", number), std::string(line)});
  }
  return lines;
}

}  // namespace kjudge
