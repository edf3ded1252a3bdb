#include "kernels/ranking/search/likeness.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace kjudge {
namespace {

constexpr absl::string_view kMoeConfigsOp = "moe.experts";

absl::string_view WithoutDigests(absl::string_view op) {
  constexpr size_t kShortestDigest = 8;
  for (size_t dot = op.rfind('.'); dot != absl::string_view::npos; dot = op.rfind('.')) {
    const absl::string_view last = op.substr(dot + 1);
    if (last.size() < kShortestDigest || !std::ranges::all_of(last, absl::ascii_isxdigit)) break;
    op = op.substr(0, dot);
  }
  return op;
}

// What sizes the work in an MoE config, by what a kernel's author may call it. The last is the
// first extent of the first operand.
constexpr std::array kNamesOfTokens = {"tokens", "num_tokens", "m", "num_valid_tokens", "em", "1"};

}  // namespace

bool MayBeTheSameKernel(absl::string_view op, absl::string_view other) {
  op = WithoutDigests(op);
  if (op == WithoutDigests(other)) return true;
  if (other == kMoeConfigsOp) return absl::StrContains(absl::AsciiStrToLower(op), "moe");
  return other == absl::StrCat("triton.", op.substr(op.rfind('.') + 1));
}

ProblemSketch::ProblemSketch(absl::string_view problem) {
  const std::vector<absl::string_view> parts = absl::StrSplit(problem, ' ');
  for (size_t i = 1; i < parts.size(); ++i) {
    const size_t sign = parts[i].find('=');
    const bool is_attribute = sign < parts[i].find(':');
    const std::string label =
        is_attribute ? absl::AsciiStrToLower(parts[i].substr(0, sign)) : absl::StrCat(i);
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
  for (const absl::string_view name : kNamesOfTokens) {
    const auto found = octaves_.find(absl::StrCat(name, " 0"));
    if (found == octaves_.end()) continue;
    // These two count each token once for each of its experts.
    const auto experts = octaves_.find("top_k 0");
    const bool is_routed =
        (name == "num_valid_tokens" || name == "em") && experts != octaves_.end();
    const double share = is_routed ? std::max(std::exp2(experts->second) - 1, 1.0) : 1;
    tokens_ = std::log2(((std::exp2(found->second) - 1) / share) + 1);
    break;
  }
  is_moe_config_ = parts[0] == kMoeConfigsOp;
  if (is_moe_config_) octaves_.erase("tokens 0");
}

double ProblemSketch::DistanceTo(const ProblemSketch& other) const {
  double distance = 0;
  if (other.is_moe_config_ && tokens_ && other.tokens_)
    distance = std::abs(*tokens_ - *other.tokens_);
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
