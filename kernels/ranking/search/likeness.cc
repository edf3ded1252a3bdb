#include "kernels/ranking/search/likeness.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace kjudge {
namespace {

absl::string_view WithoutDigests(absl::string_view op) {
  constexpr size_t kShortestDigest = 8;
  for (size_t dot = op.rfind('.'); dot != absl::string_view::npos; dot = op.rfind('.')) {
    const absl::string_view last = op.substr(dot + 1);
    if (last.size() < kShortestDigest || !std::ranges::all_of(last, absl::ascii_isxdigit)) break;
    op = op.substr(0, dot);
  }
  return op;
}

// What sizes the work in an MoE config, and what a kernel's author may call it.
std::string CommonName(absl::string_view attribute) {
  const std::string name = absl::AsciiStrToLower(attribute);
  return name == "tokens" || name == "num_tokens" ? "m" : name;
}

}  // namespace

bool MayBeTheSameKernel(absl::string_view op, absl::string_view other) {
  op = WithoutDigests(op);
  if (op == WithoutDigests(other)) return true;
  if (other == "moe.experts") return absl::StrContains(absl::AsciiStrToLower(op), "moe");
  return other == absl::StrCat("triton.", op.substr(op.rfind('.') + 1));
}

ProblemSketch::ProblemSketch(absl::string_view problem) {
  const std::vector<absl::string_view> parts = absl::StrSplit(problem, ' ');
  for (size_t i = 1; i < parts.size(); ++i) {
    const size_t sign = parts[i].find('=');
    const bool is_attribute = sign < parts[i].find(':');
    const std::string label = is_attribute ? CommonName(parts[i].substr(0, sign)) : absl::StrCat(i);
    const absl::string_view rest = is_attribute ? parts[i].substr(sign + 1) : parts[i];
    int place = 0;
    for (const absl::string_view piece :
         absl::StrSplit(rest, absl::ByAnyChar(is_attribute ? "," : ":x,"))) {
      if (double number = 0; absl::SimpleAtod(piece, &number) && std::isfinite(number)) {
        octaves_[absl::StrCat(label, " ", place++)] = std::log2(std::abs(number) + 1);
      } else {
        words_.insert(absl::StrCat(label, " ", piece));
      }
    }
  }
}

double ProblemSketch::DistanceTo(const ProblemSketch& other) const {
  double distance = 0;
  size_t unshared = octaves_.size() + other.octaves_.size() + words_.size() + other.words_.size();
  for (const auto& [label, octaves] : octaves_) {
    const auto theirs = other.octaves_.find(label);
    if (theirs == other.octaves_.end()) continue;
    distance += std::abs(octaves - theirs->second);
    unshared -= 2;
  }
  for (const std::string& word : words_) unshared -= 2 * other.words_.count(word);
  return distance + (static_cast<double>(unshared) / 2);
}

}  // namespace kjudge
