#include <algorithm>
#include <cmath>

#include "kernels/base/limits.h"
#include "kernels/core/ops/external.h"
#include "kernels/core/spelling.h"
#include "kernels/ranking/entry.h"
#include "kernels/ranking/prediction/forecast.h"

namespace kjudge {
namespace {

int64_t OwnTime(const RankEntry& entry) { return SaturatingAdd(entry.kernel_ns, entry.layout_ns); }

class SitePrediction {
 public:
  SitePrediction(const Forecast& forecast, std::span<RankEntry* const> entries)
      : forecast_(forecast), entries_(entries) {}

  void Price(Detail detail) {
    const std::optional<size_t> anchor = Fastest(Evidence::kMeasured);
    for (size_t i = 0; i < entries_.size(); ++i) {
      RankEntry& entry = *entries_[i];
      const Forecast::Outlook& outlook = forecast_.of(i);
      if (entry.evidence == Evidence::kMeasured || !outlook.timed ||
          (entry.evidence == Evidence::kEstimated && !outlook.near))
        continue;
      const int64_t time = anchor ? TimeBeside(i, *anchor) : TimeOf(i);
      // Copies are in the neighbours' times, and only the estimate can tell their share.
      entry.layout_ns = std::min(entry.layout_ns, time - (time / 4));
      entry.kernel_ns = time - entry.layout_ns;
      entry.evidence = Evidence::kPredicted;
      if (detail == Detail::kExplained) entry.neighbours = forecast_.Basis(i);
    }
  }

  void SetConfidence() {
    const std::optional<size_t> predicted = Fastest(Evidence::kPredicted);
    if (!predicted || HasUnknownRival(*predicted)) return;
    const std::optional<size_t> measured = Fastest(Evidence::kMeasured);
    const bool measured_leads =
        measured && OwnTime(*entries_[*measured]) <= OwnTime(*entries_[*predicted]);
    const size_t leader = measured_leads ? *measured : *predicted;
    float leaders_chance = 1;
    absl::InlinedVector<float, 32> against_leader(entries_.size());
    for (size_t i = 0; i < entries_.size(); ++i) {
      if (i == leader || !forecast_.of(i).timed) continue;
      const auto [leaders, rivals] = forecast_.ChancesToKeepUp(leader, i);
      leaders_chance *= leaders;
      against_leader[i] = rivals;
    }
    // What would beat the leader would beat the others too.
    for (size_t i = 0; i < entries_.size(); ++i) {
      if (i != leader && entries_[i]->evidence == Evidence::kPredicted)
        Assure(i, leaders_chance * against_leader[i]);
    }
    if (!measured_leads) Assure(leader, leaders_chance);
  }

 private:
  std::optional<size_t> Fastest(Evidence evidence) const {
    std::optional<size_t> fastest;
    for (size_t i = 0; i < entries_.size(); ++i) {
      if (entries_[i]->evidence != evidence) continue;
      if (!fastest || OwnTime(*entries_[i]) < OwnTime(*entries_[*fastest])) fastest = i;
    }
    return fastest;
  }

  int64_t TimeOf(size_t kernel) const {
    return std::max<int64_t>(SaturatingRound(forecast_.Nanoseconds(kernel)), 1);
  }

  // Against a kernel that was measured on this very problem, only a clear lead counts.
  int64_t TimeBeside(size_t kernel, size_t anchor) const {
    constexpr double kSlightlyBehind = 0.01;
    const auto anchor_ns = static_cast<double>(OwnTime(*entries_[anchor]));
    const bool comparable = forecast_.of(anchor).timed;
    double behind = comparable ? forecast_.of(kernel).behind - forecast_.of(anchor).behind
                               : std::log(forecast_.Nanoseconds(kernel) / std::max(anchor_ns, 1.0));
    if (!comparable || behind > -2 * forecast_.ErrorBetween(kernel, anchor))
      behind = std::max(behind, kSlightlyBehind);
    return SaturatingRound(std::ceil(anchor_ns * std::exp(behind)));
  }

  // One that no neighbour tried, and that could be tried. Estimates are seldom three times off.
  bool HasUnknownRival(size_t leader) const {
    // Neighbours that were searched have left most variants untried, as a search here would.
    size_t tried = 0;
    for (size_t i = 0; i < entries_.size(); ++i) tried += forecast_.of(i).tried ? 1 : 0;
    if (tried >= kMaxTimedWhole && IsExternalOp(entries_[leader]->kernel->id.op)) return false;
    const int64_t hopeless = SaturatingMultiply(OwnTime(*entries_[leader]), 3);
    for (size_t i = 0; i < entries_.size(); ++i) {
      const RankEntry& rival = *entries_[i];
      if (forecast_.of(i).tried || IsImported(rival.kernel->id)) continue;
      if (rival.evidence == Evidence::kNone || OwnTime(rival) < hopeless) return true;
    }
    return false;
  }

  // In hundredths, and never quite sure either way: 0 is kept for an unknown rival.
  void Assure(size_t kernel, float chance) {
    const double confidence = chance < 0.02F ? 0 : chance * forecast_.Support(kernel);
    entries_[kernel]->confidence = std::clamp(std::floor(confidence * 100), 1.0, 99.0) / 100;
  }

  const Forecast& forecast_;
  std::span<RankEntry* const> entries_;
};

}  // namespace

void Predict(const RankInput& input, const Site& site, std::span<RankEntry* const> entries) {
  const ShapeOutline outline = OutlineOf(input.problem);
  const ShapeFamily* family = site.shapes->Find(site.catalogue->class_name(), outline);
  if (family == nullptr) return;
  absl::InlinedVector<const ImplId*, 32> kernels;
  for (const RankEntry* entry : entries) kernels.push_back(&entry->kernel->id);
  const Coordinates point = CoordinatesOf(input.problem, outline);
  // Its own row would say that the best of the few tried there is the best of all.
  const std::string own = site.observations.empty() ? "" : ProblemKey(input.problem);
  const std::optional<Forecast> forecast = Forecast::Make(*family, point, kernels, own);
  if (!forecast) return;
  SitePrediction prediction(*forecast, entries);
  prediction.Price(input.detail);
  prediction.SetConfidence();
}

}  // namespace kjudge
