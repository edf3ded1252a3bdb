#include "server/formats/triton_cache.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

namespace kjudge {
namespace {

using TritonJson = nlohmann::json;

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

// As kjudge.triton spells a value.
std::string WordFor(const TritonJson& value) {
  if (value.is_null()) return "none";
  std::string word = value.is_string()
                         ? value.get<std::string>()
                         : value.dump(-1, ' ', true, TritonJson::error_handler_t::replace);
  std::erase_if(word, [](char c) { return absl::StrContains("[]\" #", c); });
  if (value.is_number_float()) word = std::string(absl::StripSuffix(word, ".0"));
  return word.empty() ? "none" : word;
}

absl::StatusOr<CheckedProblem> ProblemOfKey(const TritonJson& key, absl::string_view file_name) {
  std::string kernel(file_name.substr(0, file_name.find('.')));
  std::ranges::replace_if(kernel, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  Problem problem{.op = "triton." + (kernel.empty() ? "kernel" : kernel)};
  for (const TritonJson& value : key) {
    const std::string word = WordFor(value);
    const absl::StatusOr<DType> dtype = ParseDType(word);
    if (absl::StartsWith(word, "torch.") && dtype.ok()) {
      problem.inputs.push_back(Operand::Contiguous(*dtype, {}));
    } else {
      problem.attributes.emplace(absl::StrCat("key", problem.attributes.size()), word);
    }
  }
  return CheckedProblem::From(std::move(problem));
}

// The same whatever the order of its members.
std::string ConfigName(const TritonJson& config) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : config.at("kwargs").items())
    parts.push_back(absl::StrCat(name, "=", WordFor(value)));
  if (config.contains("num_warps")) parts.push_back("num_warps=" + WordFor(config.at("num_warps")));
  for (const auto& [name, value] : config.items()) {
    if (name != "kwargs" && name != "num_warps" && !value.is_null())
      parts.push_back(absl::StrCat(name, "=", WordFor(value)));
  }
  std::erase(parts, "num_ctas=1");
  return absl::StrJoin(parts, ",");
}

absl::Status AddConfig(const TritonJson& entry, const CheckedProblem& problem, ForeignFile& file) {
  if (!entry.is_array() || entry.size() != 2 || !entry[0].is_object() ||
      !entry[0].contains("kwargs") || !entry[0].at("kwargs").is_object())
    return Invalid("it is not a config with its kwargs, and then its times");
  // The median comes first, in milliseconds.
  const TritonJson& median = entry[1].is_array() && !entry[1].empty() ? entry[1][0] : entry[1];
  return file.AddTiming(problem, {ConfigName(entry[0])},
                        median == "Infinity" ? "inf" : WordFor(median), 1e6);
}

}  // namespace

absl::StatusOr<ForeignFile> ReadTritonCache(absl::string_view text, absl::string_view file_name) {
  KJ_ASSIGN_OR_RETURN(const std::string strict, AsStrictJson(text));
  const TritonJson cache = TritonJson::parse(strict, nullptr, /*allow_exceptions=*/false);
  if (cache.is_discarded()) {
    return Invalid(
        "it is not a kjudge export, nor one JSON object as Triton's autotune.json is; is it cut "
        "short?");
  }
  for (const char* list : {"key", "configs_timings"}) {
    if (!cache.contains(list) || !cache.at(list).is_array())
      return Invalid("it is not a kjudge export, nor Triton's autotune.json, which has a list \"",
                     list, "\"");
  }
  const absl::StatusOr<CheckedProblem> problem = ProblemOfKey(cache.at("key"), file_name);
  KJ_RETURN_IF_ERROR(Located(problem.status(), "its key"));
  ForeignFile file;
  int64_t number = 0;
  for (const TritonJson& entry : cache.at("configs_timings"))
    KJ_RETURN_IF_ERROR(file.Take(AddConfig(entry, *problem, file), "config", ++number));
  return file;
}

}  // namespace kjudge
