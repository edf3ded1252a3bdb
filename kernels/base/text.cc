#include "kernels/base/text.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "kernels/base/checked_math.h"
#include "kernels/base/limits.h"
#include "kernels/base/utf8.h"

namespace kjudge {
namespace {

// Insertions, deletions, substitutions and swaps of neighbours each count one.
size_t EditDistance(absl::string_view a, absl::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), size_t{0});
  for (size_t i = 1; i <= a.size(); ++i) {
    cost[i][0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::string Quoted(absl::string_view text) {
  constexpr size_t kShown = 80;
  return absl::StrCat("'", Printable(absl::Utf8SafeCHexEscape(FirstBytes(text, kShown))),
                      text.size() > kShown ? "...'" : "'");
}

std::string Printable(absl::string_view text) {
  std::string printable;
  while (!text.empty()) {
    const size_t bytes = PrintableCharacterBytes(text);
    if (bytes > 0) {
      printable.append(text.data(), bytes);
    } else {
      absl::StrAppendFormat(&printable, "\\x%02x", static_cast<unsigned char>(text[0]));
    }
    text.remove_prefix(std::max<size_t>(bytes, 1));
  }
  return printable;
}

std::string Suggestion(absl::string_view given, const std::vector<std::string>& known) {
  const std::string lower = absl::AsciiStrToLower(given.substr(0, kMaxNameBytes));
  const std::string* nearest = nullptr;
  size_t least = (lower.size() / 2) + 1;
  for (const std::string& name : known) {
    const bool abbreviates = lower.size() >= 3 && absl::StartsWith(name, lower);
    const size_t distance = abbreviates ? 1 : EditDistance(lower, name);
    if (distance < least) {
      least = distance;
      nearest = &name;
    }
  }
  return nearest == nullptr ? "" : absl::StrCat(" (did you mean ", *nearest, "?)");
}

absl::Status CheckName(absl::string_view what, absl::string_view name) {
  if (name.empty()) return Invalid(what, " is empty");
  if (name.size() > kMaxNameBytes) {
    return Invalid(what, " has ", name.size(), " bytes, above the limit of ", kMaxNameBytes);
  }
  if (!IsPrintable(name)) return Invalid(what, " ", Quoted(name), " must be printable UTF-8 text");
  return absl::OkStatus();
}

absl::StatusOr<int64_t> ParseBytes(absl::string_view text) {
  const std::string lower = absl::AsciiStrToLower(text);
  absl::string_view number = lower;
  if (!absl::ConsumeSuffix(&number, "ib")) absl::ConsumeSuffix(&number, "b");
  double unit = 1;
  constexpr absl::string_view kSuffixes = "kmgt";
  if (const size_t power = number.empty() ? absl::string_view::npos : kSuffixes.find(number.back());
      power != absl::string_view::npos) {
    unit = std::pow(1024.0, static_cast<double>(power + 1));
    number.remove_suffix(1);
  }
  double count = 0;
  if (!absl::SimpleAtod(number, &count) || !(count >= 0) ||
      SaturatingRound(count * unit) == kUnbounded) {
    return Invalid(Quoted(text), " is not a size such as 512M or 4GiB");
  }
  return SaturatingRound(count * unit);
}

std::string FormatBytes(int64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return absl::StrFormat("%.4g %s", value, kUnits.at(unit));
}

std::string FormatNanoseconds(int64_t nanoseconds) {
  constexpr std::array kUnits = {"ns", "us", "ms"};
  auto value = static_cast<double>(nanoseconds);
  for (const char* unit : kUnits) {
    if (value < 999.5) return absl::StrFormat("%.3g %s", value, unit);
    value /= 1000;
  }
  return value < 999.5 ? absl::StrFormat("%.3g s", value) : absl::StrFormat("%.0f s", value);
}

}  // namespace kjudge
