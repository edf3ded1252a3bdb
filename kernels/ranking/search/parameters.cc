#include "kernels/ranking/search/parameters.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace kjudge {
namespace {

std::string PlainValue(absl::string_view spelled) {
  const std::string value = absl::AsciiStrToLower(spelled);
  if (value == "true" || value == "false") return value == "true" ? "1" : "0";
  return value.ends_with(".0") ? value.substr(0, value.size() - 2) : value;
}

// Of "m16_block_n32". False for anything else.
bool AddRunTogether(absl::string_view part, Parameters& parameters) {
  Parameters found;
  std::string name;
  for (const absl::string_view word : absl::StrSplit(part, '_')) {
    const size_t letters = word.find_last_not_of("0123456789") + 1;
    if (!std::ranges::all_of(word.substr(0, letters), absl::ascii_isalpha)) return false;
    if (letters > 0) absl::StrAppend(&name, name.empty() ? "" : "_", word.substr(0, letters));
    if (letters == word.size()) continue;
    if (name.empty()) return false;
    found.emplace_back(absl::AsciiStrToLower(std::exchange(name, "")), word.substr(letters));
  }
  if (found.size() < 2 || !name.empty()) return false;
  parameters.insert(parameters.end(), found.begin(), found.end());
  return true;
}

void AddUnnamed(absl::string_view part, Parameters& parameters) {
  std::string around;
  while (!part.empty()) {
    const size_t digits = std::min(part.find_first_not_of("0123456789"), part.size());
    if (digits == 0) {
      around += part.front();
    } else {
      parameters.emplace_back(absl::StrCat("#", parameters.size()), part.substr(0, digits));
    }
    part.remove_prefix(std::max<size_t>(digits, 1));
  }
  parameters.emplace_back(absl::StrCat("#text", parameters.size()), std::move(around));
}

}  // namespace

Parameters ParametersIn(absl::string_view text) {
  const std::string plain = absl::StrReplaceAll(text, {{": ", "="},
                                                       {"\":", "="},
                                                       {"\": ", "="},
                                                       {" = ", "="},
                                                       {"{", ""},
                                                       {"}", ""},
                                                       {"\"", ""},
                                                       {"'", ""}});
  Parameters parameters;
  for (const absl::string_view part :
       absl::StrSplit(plain, absl::ByAnyChar(",; "), absl::SkipEmpty())) {
    if (const size_t sign = part.find('='); sign == absl::string_view::npos) {
      if (!AddRunTogether(part, parameters)) AddUnnamed(part, parameters);
    } else {
      parameters.emplace_back(absl::AsciiStrToLower(part.substr(0, sign)),
                              PlainValue(part.substr(sign + 1)));
    }
  }
  std::ranges::sort(parameters);
  return parameters;
}

}  // namespace kjudge
