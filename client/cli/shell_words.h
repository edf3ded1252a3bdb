#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace kjudge {

// So that a shell reads it as one word, and as nothing but text.
inline std::string ShellWord(absl::string_view text) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_-./:,=@+", c);
  };
  if (!text.empty() && text[0] != '=' && std::ranges::all_of(text, is_plain))
    return std::string(text);
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"'", R"('\'')"}}), "'");
}

// A kjudge command to paste into a shell.
inline std::string CommandToPaste(absl::string_view command,
                                  const std::vector<std::string>& arguments) {
  std::string line = absl::StrCat("kjudge ", command);
  if (std::ranges::any_of(arguments, [](const std::string& word) { return word.starts_with('-'); }))
    line += " --";
  for (const std::string& word : arguments) absl::StrAppend(&line, " ", ShellWord(word));
  return line;
}

inline std::vector<std::string> WordsOfProblem(const std::string& problem) {
  return absl::StrSplit(problem, ' ');
}

}  // namespace kjudge
