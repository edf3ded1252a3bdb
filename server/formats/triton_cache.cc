#include "server/formats/triton_cache.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "kernels/base/utf8.h"

namespace kjudge {
namespace {

absl::StatusOr<CheckedProblem> ProblemOfKey(const ForeignJson& key, absl::string_view file_name) {
  std::string kernel(file_name.substr(0, file_name.find('.')));
  std::ranges::replace_if(
      kernel, [](char c) { return !absl::ascii_isalnum(c) && !IsBeyondAscii(c); }, '_');
  Problem problem{.op = "triton." + (kernel.empty() ? "kernel" : kernel)};
  for (const ForeignJson& value : key) {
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
std::string ConfigName(const ForeignJson& config) {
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

absl::Status AddConfig(const ForeignJson& entry, const CheckedProblem& problem, ForeignFile& file) {
  if (!entry.is_array() || entry.size() != 2 || !entry[0].is_object() ||
      !entry[0].contains("kwargs") || !entry[0].at("kwargs").is_object())
    return Invalid("it is not a config with its kwargs, and then its times");
  // The median comes first, in milliseconds.
  const ForeignJson& median = entry[1].is_array() && !entry[1].empty() ? entry[1][0] : entry[1];
  return file.AddTiming(problem, {ConfigName(entry[0])},
                        median == "Infinity" ? "inf" : WordFor(median), 1e6);
}

}  // namespace

absl::StatusOr<ForeignFile> ReadTritonCache(const ForeignJson& cache, absl::string_view file_name) {
  for (const char* list : {"key", "configs_timings"}) {
    if (!cache.contains(list) || !cache.at(list).is_array())
      return Invalid(
          "it is not a kjudge export, an MoE config, or Triton's autotune.json, which has a list "
          "\"",
          list, "\"");
  }
  const absl::StatusOr<CheckedProblem> problem = ProblemOfKey(cache.at("key"), file_name);
  KJ_RETURN_IF_ERROR(Located(problem.status(), "its key"));
  ForeignFile file;
  int64_t number = 0;
  for (const ForeignJson& entry : cache.at("configs_timings"))
    KJ_RETURN_IF_ERROR(file.Take(AddConfig(entry, *problem, file), "config", ++number));
  return file;
}

}  // namespace kjudge
