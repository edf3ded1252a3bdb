#include <algorithm>

#include "kernels/ranking/entry.h"

namespace kjudge {
namespace {

constexpr size_t kMostRetained = 32;
constexpr size_t kFilledTo = 8;

bool Dominates(const RankEntry& a, const RankEntry& b) {
  return a.total_ns <= b.total_ns && a.error <= b.error && a.workspace_bytes <= b.workspace_bytes;
}

// A site has one backend, so its first entry is both its winner and that backend's best.
void RetainAtSite(const Site* site, const RankOrder& order, std::span<bool> keep) {
  RankOrder kept;
  for (size_t i = 0; i < order.size() && kept.size() < kMostRetained; ++i) {
    if (order[i]->site != site) continue;
    keep[i] = std::ranges::none_of(
        kept, [&](const RankEntry* earlier) { return Dominates(*earlier, *order[i]); });
    if (keep[i]) kept.push_back(order[i]);
  }
  size_t count = kept.size();
  for (size_t i = 0; i < order.size() && count < kFilledTo; ++i) {
    if (order[i]->site != site || keep[i]) continue;
    keep[i] = true;
    ++count;
  }
}

}  // namespace

void Retain(RankOrder& order) {
  absl::InlinedVector<bool, 64> keep(order.size(), false);
  absl::InlinedVector<const Site*, 4> sites;
  for (const RankEntry* entry : order) {
    if (std::ranges::find(sites, entry->site) != sites.end()) continue;
    sites.push_back(entry->site);
    RetainAtSite(entry->site, order, {keep.data(), keep.size()});
  }
  size_t count = 0;
  for (size_t i = 0; i < order.size(); ++i) {
    if (keep[i]) order[count++] = order[i];
  }
  order.resize(count);
}

}  // namespace kjudge
