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
      AddUnnamed(part, parameters);
    } else {
      parameters.emplace_back(absl::AsciiStrToLower(part.substr(0, sign)),
                              PlainValue(part.substr(sign + 1)));
    }
  }
  std::ranges::sort(parameters);
  return parameters;
}

}  // namespace kjudge
