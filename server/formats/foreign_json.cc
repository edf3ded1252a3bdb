#include "server/formats/foreign_json.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace kjudge {
namespace {

// Python writes Infinity and NaN bare, which JSON does not allow. The limit on depth keeps
// the library's recursion within the stack.
absl::StatusOr<std::string> AsStrictJson(absl::string_view text) {
  constexpr int kDeepest = 32;
  std::string strict;
  int depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    size_t bare = 0;
    for (const absl::string_view word : {"Infinity", "NaN"}) {
      if (absl::StartsWith(text.substr(at), word)) bare = word.size();
    }
    if (!in_string && bare > 0) {
      absl::StrAppend(&strict, "\"", text.substr(at, bare), "\"");
      at += bare - 1;
      continue;
    }
    strict += c;
    if (in_string && c == '\\' && ++at < text.size()) strict += text[at];
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    if (c == '}' || c == ']') --depth;
    if ((c == '{' || c == '[') && ++depth > kDeepest)
      return Invalid("its JSON is above the limit of ", kDeepest, " levels");
  }
  return strict;
}

}  // namespace

absl::StatusOr<ForeignJson> ParseForeignJson(absl::string_view text) {
  KJ_ASSIGN_OR_RETURN(const std::string strict, AsStrictJson(text));
  try {
    return ForeignJson::parse(strict);
  } catch (const ForeignJson::parse_error& error) {
    if (std::ranges::count(strict, '{') > std::ranges::count(strict, '}'))
      return Invalid("its JSON is cut short");
    return Invalid("line ", 1 + std::ranges::count(strict.substr(0, error.byte), '\n'),
                   ": it is not a kjudge export, nor one JSON object as Triton's autotune.json "
                   "and an MoE config are; look for a stray comma, quote or comment");
  } catch (const ForeignJson::out_of_range&) {
    return Invalid("a number in its JSON is too large");
  }
}

std::string WordFor(const ForeignJson& value) {
  if (value.is_null()) return "none";
  std::string word = value.is_string()
                         ? value.get<std::string>()
                         : value.dump(-1, ' ', true, ForeignJson::error_handler_t::replace);
  std::erase_if(word, [](char c) { return absl::StrContains("[]\" #", c); });
  if (value.is_number_float()) word = std::string(absl::StripSuffix(word, ".0"));
  return word.empty() ? "none" : word;
}

}  // namespace kjudge
