#include "kernels/ranking/rank.h"

#include <algorithm>
#include <vector>

#include "kernels/ranking/entry.h"
#include "kernels/ranking/explain.h"
#include "kernels/ranking/price.h"

namespace kjudge {
namespace {

using RankEntries = absl::InlinedVector<RankEntry, 16>;

const DeviceRates* RatesOfDevice(std::span<const Site> sites, const std::string& device) {
  const auto found = std::ranges::find(sites, device, &Site::device);
  return found == sites.end() ? nullptr : &found->catalogue->rates();
}

// Data on another device goes through host memory.
int64_t InboundTransferNs(const RankInput& input, const Site& site) {
  int64_t total = 0;
  for (const Operand& operand : input.problem.inputs()) {
    if (operand.device == site.device) continue;
    const int64_t bytes = DistinctBytes(operand);
    if (!operand.device.empty()) {
      total = SaturatingAdd(total,
                            EstimateTransferNs(bytes, RatesOfDevice(input.sites, operand.device)));
    }
    total = SaturatingAdd(total, EstimateTransferNs(bytes, &site.catalogue->rates()));
  }
  return total;
}

void Enumerate(const RankInput& input, const Site& site, const CombinedTimings& timings,
               RankEntries& entries) {
  // An external op runs where its data is.
  const int64_t transfer_ns = input.problem.external() ? 0 : InboundTransferNs(input, site);
  for (const KernelInfo& kernel :
       site.catalogue->KernelsFor(input.problem.op(), input.problem.dtypes())) {
    const CombinedTiming* timing = FindTiming(timings, kernel.id);
    const int64_t copy_bytes = CopyBytes(InputsToFix(kernel, input.problem), input.problem);
    entries.push_back({.kernel = &kernel,
                       .site = &site,
                       .timing = timing,
                       .standing = input.standings.Of(kernel.id),
                       .position = entries.size(),
                       .copy_bytes = copy_bytes,
                       .workspace_bytes = SaturatingAdd(kernel.workspace_bytes, copy_bytes),
                       .error = std::max(kernel.error_bound, timing != nullptr ? timing->error : 0),
                       .transfer_ns = transfer_ns});
  }
}

void Price(const CheckedProblem& problem, RankEntry& entry) {
  const auto total = [&entry] {
    return SaturatingAdd(SaturatingAdd(entry.kernel_ns, entry.layout_ns), entry.transfer_ns);
  };
  const Catalogue& catalogue = *entry.site->catalogue;
  entry.static_ns = kUnbounded;
  if (catalogue.rates().calibrated()) {
    entry.evidence = Evidence::kEstimated;
    entry.kernel_ns = EstimateKernelNs(*entry.kernel, problem, catalogue);
    entry.layout_ns = EstimateLayoutNs(entry.copy_bytes, catalogue.rates());
    entry.static_ns = total();
  }
  if (entry.timing != nullptr && entry.timing->timed) {
    entry.evidence = Evidence::kMeasured;
    entry.kernel_ns = entry.timing->kernel_ns;
    if (entry.timing->layout_ns > 0) entry.layout_ns = entry.timing->layout_ns;
  }
  entry.total_ns = total();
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
  if (!input.pin.empty()) promote([&](const RankEntry* e) { return e->kernel->name == input.pin; });
  if (input.job_pick) promote([&](const RankEntry* e) { return e->kernel->id == input.job_pick; });
}

bool IsVerified(const RankEntry& entry, bool external) {
  if (external) return entry.evidence == Evidence::kMeasured;
  return entry.standing != nullptr &&
         entry.standing->checked_classes.contains(entry.site->catalogue->class_name());
}

Candidate ToCandidate(const RankEntry& entry, Detail detail, bool external) {
  const bool measured = entry.evidence == Evidence::kMeasured;
  return {.impl_id = entry.kernel->id,
          .name = entry.kernel->name,
          .device = entry.site->device,
          .verified = IsVerified(entry, external),
          .evidence = entry.evidence,
          .kernel_ns = entry.kernel_ns,
          .layout_ns = entry.layout_ns,
          .transfer_ns = entry.transfer_ns,
          .total_ns = entry.total_ns,
          .error_bound = entry.error,
          .workspace_bytes = entry.workspace_bytes,
          .provenance = measured && detail == Detail::kExplained ? ProvenanceOf(*entry.timing)
                                                                 : Provenance{}};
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

}  // namespace

RankedList Rank(const RankInput& input) {
  absl::InlinedVector<CombinedTimings, 1> timings;
  timings.reserve(input.sites.size());  // Entries point into it.
  RankEntries entries;
  for (const Site& site : input.sites) {
    Enumerate(input, site, timings.emplace_back(Combine(site.observations)), entries);
  }
  RankOrder order;
  for (RankEntry& entry : entries) {
    if (!Admits(input, entry, nullptr)) continue;
    Price(input.problem, entry);
    order.push_back(&entry);
  }
  Order(input, order);

  RankedList list;
  if (input.detail >= Detail::kRejections || order.empty())
    list.rejected = Rejections(input, entries);
  if (order.empty()) {
    list.no_kernel = DescribeNoKernel(input, list.rejected);
    return list;
  }
  if (input.detail == Detail::kExplained) list.decision = DescribeDecision(input, order);
  if (input.detail < Detail::kAll) Retain(order);
  list.candidates.reserve(order.size());
  for (const RankEntry* entry : order)
    list.candidates.push_back(ToCandidate(*entry, input.detail, input.problem.external()));
  return list;
}

}  // namespace kjudge
