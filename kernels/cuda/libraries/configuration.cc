#include "kernels/cuda/libraries/configuration.h"

#include <charconv>

#include "absl/strings/ascii.h"
#include "kernels/base/text.h"

namespace kjudge {

std::string FormatSettings(std::span<const Setting> settings) {
  std::string word;
  for (const Setting& setting : settings)
    absl::StrAppend(&word, absl::string_view(&setting.letter, 1), setting.value);
  return word;
}

absl::StatusOr<std::vector<Setting>> ParseSettings(absl::string_view word) {
  std::vector<Setting> settings;
  const char* end = word.data() + word.size();
  for (const char* at = word.data(); at != end && absl::ascii_islower(*at);) {
    Setting& setting = settings.emplace_back(Setting{.letter = *at});
    at = std::from_chars(at + 1, end, setting.value).ptr;
  }
  if (settings.empty() || FormatSettings(settings) != word)
    return Invalid(Quoted(word), " is not a configuration: each letter needs a plain number");
  return settings;
}

}  // namespace kjudge
