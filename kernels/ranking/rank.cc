#include "kernels/ranking/rank.h"

#include <algorithm>
#include <cmath>
#include <forward_list>
#include <vector>

#include "kernels/core/found_kernel.h"
#include "kernels/ranking/entry.h"
#include "kernels/ranking/price.h"

namespace kjudge {
namespace {

using RankEntries = absl::InlinedVector<RankEntry, 16>;

const VariantVerdict* VerdictOf(const RankInput& input, const Site& site, const ImplId& kernel) {
  for (const Verdicts* verdicts : site.verdicts) {
    if (verdicts->context != input.context.value_or(verdicts->context)) continue;
    if (const VariantVerdict* verdict = verdicts->On(kernel)) return verdict;
  }
  return nullptr;
}

void Enumerate(const RankInput& input, const Site& site, const CombinedTimings& timings,
               RankEntries& entries, std::forward_list<KernelInfo>& found_kernels) {
  // An external op runs where its data is.
  const int64_t transfer_ns = input.problem.external() ? 0 : InboundTransferNs(input, site);
  const auto add = [&](const KernelInfo& kernel, const CombinedTiming* timing, bool found) {
    const int64_t copy_bytes = CopyBytes(InputsToFix(kernel, input.problem), input.problem);
    entries.push_back({.kernel = &kernel,
                       .site = &site,
                       .timing = timing,
                       .standing = input.standings.Of(kernel.id),
                       .verdict = VerdictOf(input, site, kernel.id),
                       .position = entries.size(),
                       .found = found,
                       .copy_bytes = copy_bytes,
                       .workspace_bytes = SaturatingAdd(kernel.workspace_bytes, copy_bytes),
                       .error = std::max(kernel.error_bound, timing != nullptr ? timing->error : 0),
                       .transfer_ns = transfer_ns});
  };
  const std::span<const KernelInfo> listed =
      site.catalogue->KernelsFor(input.problem.op(), input.problem.dtypes());
  size_t unclaimed = timings.size();
  for (const KernelInfo& kernel : listed) {
    const CombinedTiming* timing = FindTiming(timings, kernel.id);
    if (timing != nullptr) --unclaimed;
    add(kernel, timing, false);
  }
  if (unclaimed == 0) return;
  for (const CombinedTiming& timing : timings) {
    const std::string& name = timing.observations[0].value.found_name;
    if (name.empty()) continue;
    if (std::optional<KernelInfo> kernel = FoundKernelAmong(listed, *timing.kernel, name))
      add(found_kernels.emplace_front(*std::move(kernel)), &timing, true);
  }
}

int64_t TotalOf(const RankInput& input, const RankEntry& entry) {
  // Another device would give other bits.
  const bool may_move = input.to_run && !input.requirements.deterministic;
  const int64_t before_ns = SaturatingAdd(entry.transfer_ns, may_move ? entry.site->queue_ns : 0);
  return SaturatingAdd(SaturatingAdd(entry.kernel_ns, entry.layout_ns), before_ns);
}

void Price(const RankInput& input, RankEntry& entry) {
  const Catalogue& catalogue = *entry.site->catalogue;
  entry.static_ns = kUnbounded;
  if (catalogue.rates().calibrated()) {
    entry.evidence = Evidence::kEstimated;
    entry.kernel_ns = EstimateKernelNs(*entry.kernel, input.problem, catalogue);
    entry.layout_ns = EstimateLayoutNs(entry.copy_bytes, catalogue.rates());
    entry.static_ns = TotalOf(input, entry);
  }
  if (entry.timing != nullptr && entry.timing->timed) {
    entry.evidence = Evidence::kMeasured;
    entry.kernel_ns = entry.timing->kernel_ns;
    // An imported time is the whole.
    if (entry.timing->layout_ns > 0 ||
        (entry.layout_ns > 0 && IsImportHost(entry.timing->observations[0].value.host)))
      entry.layout_ns = entry.timing->layout_ns;
  }
}

// A check holds only while the op's reference is the same.
const UntimedPick* UntimedPickOf(const RankEntry& entry) {
  const uint64_t reference = entry.site->catalogue->kernels()[0].id.kernel_revision_hash;
  for (const UntimedPick* pick : entry.site->untimed_picks) {
    if (pick->kernel == entry.kernel->id && (pick->reference == 0 || pick->reference == reference))
      return pick;
  }
  return nullptr;
}

void AdmitAndPrice(const RankInput& input, const Site& site, RankEntries& entries,
                   RankOrder& order) {
  absl::InlinedVector<RankEntry*, 32> admitted;
  size_t measured = 0;
  for (RankEntry& entry : entries) {
    if (entry.site != &site || !Admits(input, entry, nullptr)) continue;
    Price(input, entry);
    admitted.push_back(&entry);
    if (entry.evidence == Evidence::kMeasured) ++measured;
  }
  const bool wants_predictions = measured < admitted.size() && (measured == 0 || !site.searched);
  if (wants_predictions && site.shapes != nullptr) Predict(input, site, admitted);
  for (RankEntry* entry : admitted) {
    if (measured == 0) entry->untimed_pick = UntimedPickOf(*entry);
    entry->total_ns = TotalOf(input, *entry);
    order.push_back(entry);
  }
}

// The standard error of its median, were the noise normal.
double UncertaintyOf(const RankEntry& entry) {
  const Provenance behind = ProvenanceOf(entry);
  return static_cast<double>(behind.spread_ns) /
         std::sqrt(static_cast<double>(std::max<int64_t>(behind.samples, 1)));
}

bool HoldsItsPlace(const RankEntry& entry, const RankEntry& leader) {
  constexpr double kLeastLead = 0.03;
  const ImplId* incumbent = entry.site->incumbent;
  if (incumbent == nullptr || entry.kernel->id != *incumbent || entry.site != leader.site ||
      entry.evidence != Evidence::kMeasured || leader.evidence != Evidence::kMeasured)
    return false;
  const auto lead = static_cast<double>(entry.total_ns - leader.total_ns);
  return lead <= std::max(kLeastLead * static_cast<double>(leader.total_ns),
                          3 * std::hypot(UncertaintyOf(entry), UncertaintyOf(leader)));
}

void Order(const RankInput& input, RankOrder& order) {
  std::ranges::sort(order, {}, [](const RankEntry* entry) {
    const bool unpriced = entry->evidence == Evidence::kNone;
    return std::tuple(unpriced, unpriced ? 0 : entry->total_ns, entry->static_ns, entry->position);
  });
  const auto promote = [&order](const auto& chosen) {
    auto* const found = std::ranges::find_if(order, chosen);
    if (found != order.end()) std::rotate(order.begin(), found, found + 1);
  };
  promote([&](const RankEntry* e) { return HoldsItsPlace(*e, *order[0]); });
  // It goes first only among the kernels of its own device.
  promote(
      [&](const RankEntry* e) { return e->untimed_pick != nullptr && e->site == order[0]->site; });
  if (!input.pin.empty()) promote([&](const RankEntry* e) { return e->kernel->name == input.pin; });
  if (input.job_pick) promote([&](const RankEntry* e) { return e->kernel->id == input.job_pick; });
}

// Whether an external variant was tried on this problem, and may be used there.
bool IsCleared(const RankInput& input, const RankEntry& entry) {
  const bool tried = entry.evidence == Evidence::kMeasured ||
                     (entry.untimed_pick != nullptr && entry.untimed_pick->reference != 0);
  return entry.verdict != nullptr || (tried && input.context == 0);
}

bool IsVerified(const RankInput& input, const RankEntry& entry) {
  if (IsImported(entry.kernel->id)) return false;
  if (input.problem.external()) {
    return IsCleared(input, entry) &&
           (entry.verdict == nullptr || entry.verdict->ruling == Ruling::kPassed);
  }
  const KernelStanding* standing = entry.standing;
  const std::string* other_host = entry.site->other_host;
  if (standing != nullptr &&
      (standing->InDoubtOn(other_host != nullptr ? *other_host : input.host)))
    return false;
  if (entry.found) return entry.evidence == Evidence::kMeasured;
  return standing != nullptr &&
         standing->checked_classes.contains(entry.site->catalogue->class_name());
}

Candidate ToCandidate(const RankInput& input, const RankEntry& entry) {
  return {.impl_id = entry.kernel->id,
          .name = entry.kernel->name,
          .device = entry.site->device,
          .verified = IsVerified(input, entry),
          .evidence = entry.evidence,
          .kernel_ns = entry.kernel_ns,
          .layout_ns = entry.layout_ns,
          .transfer_ns = entry.transfer_ns,
          .total_ns = entry.total_ns,
          .error_bound = entry.error,
          .workspace_bytes = entry.workspace_bytes,
          .provenance = input.detail == Detail::kExplained ? ProvenanceOf(entry) : Provenance{},
          .queue_ns = entry.site->queue_ns,
          .confidence = entry.confidence,
          .unchecked = entry.verdict != nullptr && entry.verdict->ruling == Ruling::kUnchecked};
}

std::vector<Rejection> Rejections(const RankInput& input, const RankEntries& entries) {
  std::vector<Rejection> rejected;
  for (const RankEntry& entry : entries) {
    if (std::string reason; !Admits(input, entry, &reason)) {
      rejected.push_back(
          {entry.kernel->id, entry.kernel->name, entry.site->device, std::move(reason)});
    }
  }
  return rejected;
}

// They are too many to list, so it says how many there are.
void SumUpUntried(const RankEntries& entries, RankOrder& order, std::string& decision) {
  const auto is_tried = [](const RankEntry& entry) {
    return entry.timing != nullptr || entry.verdict != nullptr;
  };
  const ptrdiff_t tried = std::ranges::count_if(entries, is_tried);
  if (tried == 0) return;
  absl::StrAppend(&decision, "; a search tried ", tried, " of its ", entries.size(), " variants");
  order.erase(std::remove_if(order.begin() + 1, order.end(),
                             [&](const RankEntry* entry) { return !is_tried(*entry); }),
              order.end());
}

}  // namespace

RankedList Rank(const RankInput& input) {
  absl::InlinedVector<CombinedTimings, 1> timings;
  timings.reserve(input.sites.size());  // Entries point into it.
  RankEntries entries;
  std::forward_list<KernelInfo> found_kernels;
  for (const Site& site : input.sites) {
    Enumerate(input, site, timings.emplace_back(Combine(site.observations)), entries,
              found_kernels);
  }
  RankOrder order;
  for (const Site& site : input.sites) AdmitAndPrice(input, site, entries, order);
  Order(input, order);

  RankedList list;
  if (input.detail >= Detail::kRejections || order.empty())
    list.rejected = Rejections(input, entries);
  if (order.empty()) {
    list.no_kernel = DescribeNoKernel(input, list.rejected);
    return list;
  }
  if (input.detail == Detail::kExplained) list.decision = DescribeDecision(input, order);
  if (input.detail == Detail::kExplained && input.sites[0].searched)
    SumUpUntried(entries, order, list.decision);
  if (input.detail < Detail::kAll) Retain(order);
  list.candidates.reserve(order.size());
  for (const RankEntry* entry : order) list.candidates.push_back(ToCandidate(input, *entry));
  return list;
}

}  // namespace kjudge
