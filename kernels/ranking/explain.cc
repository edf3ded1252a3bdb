#include <algorithm>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "kernels/base/text.h"
#include "kernels/ranking/entry.h"

namespace kjudge {
namespace {

std::string FormatSignature(const CheckedProblem& problem, DTypes dtypes) {
  if (problem.external()) return FormatDTypes(dtypes);
  const DType output = dtypes.back();
  dtypes.pop_back();
  return absl::StrCat(FormatDTypes(dtypes), " -> ", NameOf(output));
}

// Where the best of another device is, and what that is made of.
std::string DescribeOtherDevice(const RankOrder& order) {
  const auto* const other = std::ranges::find_if(
      order, [&](const RankEntry* entry) { return entry->site != order[0]->site; });
  if (other == order.end() || (*other)->evidence == Evidence::kNone) return "";
  const RankEntry& best = **other;
  return absl::StrCat("; it runs on ", order[0]->site->device, ", and the best on ",
                      best.site->device, " takes ", FormatNanoseconds(best.total_ns),
                      best.transfer_ns == 0
                          ? ""
                          : absl::StrCat(", of which ", FormatNanoseconds(best.transfer_ns),
                                         " is to move its inputs"));
}

std::string DescribePrediction(const RankEntry& first) {
  if (first.evidence != Evidence::kPredicted) return "";
  return absl::StrFormat(
      "; its time is predicted from neighbours such as %s, with %.0f%% confidence",
      first.neighbours.at(0).problem, first.confidence * 100);
}

std::string DescribeOrder(const RankOrder& order) {
  const RankEntry& first = *order[0];
  if (const UntimedPick* pick = first.untimed_pick) {
    return absl::StrCat(first.kernel->name,
                        pick->reference == 0 ? " is the winner, with no time, of "
                                             : " was predicted to win, and passed its check on ",
                        pick->host);
  }
  if (order.size() == 1) return absl::StrCat(first.kernel->name, " is the only candidate");
  const RankEntry& second = *order[1];
  if (second.evidence == Evidence::kNone) {
    return absl::StrCat(first.kernel->name, first.evidence == Evidence::kNone
                                                ? " was declared first, and none is measured"
                                                : " is the only candidate with a time");
  }
  if (first.total_ns > second.total_ns) {
    return absl::StrCat(first.kernel->name, " won an earlier timing, and ", second.kernel->name,
                        " has no clear lead over it");
  }
  if (first.total_ns == second.total_ns) {
    return absl::StrCat(first.kernel->name, " ties with ", second.kernel->name,
                        " and comes first in the static order");
  }
  return absl::StrFormat("%s has the lowest total: %s (%s), against %s (%s) for %s",
                         first.kernel->name, FormatNanoseconds(first.total_ns),
                         NameOf(first.evidence), FormatNanoseconds(second.total_ns),
                         NameOf(second.evidence), second.kernel->name);
}

}  // namespace

Provenance ProvenanceOf(const RankEntry& entry) {
  if (entry.evidence != Evidence::kMeasured) return {.neighbours = entry.neighbours};
  const CombinedTiming& timing = *entry.timing;
  Provenance provenance{.observed_error = timing.error, .contended = timing.contended};
  for (const Observation& observation : timing.observations) {
    const Measurement& value = observation.value;
    if (!timing.Uses(value)) continue;
    provenance.samples += value.samples;
    provenance.spread_ns = std::max(provenance.spread_ns, value.spread_ns);
    provenance.newest_unix_seconds = std::max(provenance.newest_unix_seconds, value.unix_seconds);
    provenance.hosts.push_back(value.host);
  }
  return provenance;
}

std::string DescribeDecision(const RankInput& input, const RankOrder& order) {
  const KernelInfo& first = *order[0]->kernel;
  if (first.id == input.job_pick) return absl::StrCat(first.name, " is the job's pick");
  if (first.name == input.pin) return absl::StrCat(first.name, " is pinned by an operator");
  if (input.pin.empty())
    return DescribeOrder(order) + DescribePrediction(*order[0]) + DescribeOtherDevice(order);
  return absl::StrCat(DescribeOrder(order), "; the pinned ", input.pin, " is not a candidate");
}

std::string DescribeNoKernel(const RankInput& input, const std::vector<Rejection>& rejected) {
  const std::string& op = input.problem.op();
  if (input.sites.empty())
    return absl::StrCat("no kernel for ", op, ": there is no device to consider");
  std::string text = absl::StrCat("no kernel for ", op, " ",
                                  FormatSignature(input.problem, input.problem.dtypes()));
  if (!input.problem.external() && std::ranges::count(input.sites, "cpu", &Site::device) == 0)
    absl::StrAppend(&text, " on ", input.sites[0].device,
                    input.sites.size() > 1 ? " and others" : "");
  if (!rejected.empty()) {
    constexpr size_t kShown = 4;
    absl::StrAppend(&text, ": all ", rejected.size(), " were rejected");
    for (size_t i = 0; i < std::min(rejected.size(), kShown); ++i) {
      absl::StrAppend(&text, "; ", rejected[i].name, ": ", rejected[i].reason);
    }
    return rejected.size() > kShown ? text + "; ..." : text;
  }
  std::set<std::string> available;
  std::set<std::string> from_same;  // With the same first dtype.
  const DTypes wanted = input.problem.dtypes();
  for (const Site& site : input.sites) {
    for (const KernelInfo& kernel : site.catalogue->KernelsFor(op)) {
      const DTypes& dtypes = kernel.id.dtypes;
      const std::string& signature =
          *available.insert(FormatSignature(input.problem, dtypes)).first;
      if (!dtypes.empty() && !wanted.empty() && dtypes[0] == wanted[0]) from_same.insert(signature);
    }
  }
  constexpr size_t kMostListed = 32;  // Cast has over a hundred.
  if (available.size() > kMostListed && !from_same.empty()) available = from_same;
  return absl::StrCat(text,
                      "; available: ", available.empty() ? "none" : absl::StrJoin(available, ", "));
}

}  // namespace kjudge
