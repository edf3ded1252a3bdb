#include "kernels/judge/race.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

#include "kernels/core/measurement.h"

namespace kjudge {
namespace {

double TotalOf(const Sample& sample) { return sample.kernel_ns + sample.layout_ns; }

double KernelOf(const Sample& sample) { return sample.kernel_ns; }
double LayoutOf(const Sample& sample) { return sample.layout_ns; }

double Quantile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  const double position = fraction * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(position);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)],
                   position - std::floor(position));
}

double MedianOf(std::vector<double> values) { return Quantile(std::move(values), 0.5); }

struct Distribution {
  double count;
  double best;
  double median;
  double uncertainty;  // The standard error of the median, were the noise normal.
};

Distribution DistributionOf(const std::vector<double>& times, double spread) {
  const auto count = static_cast<double>(times.size());
  return {count, std::ranges::min(times), MedianOf(times), 0.93 * spread / std::sqrt(count)};
}

// Judged by its best sample, since noise only ever adds time.
bool IsDistant(const Distribution& rival, const Distribution& leader) {
  const double ratio = rival.best / leader.median;
  return ratio > 3.5 || (rival.count >= 2 && ratio > 1.8) || (rival.count >= 4 && ratio > 1.25);
}

// Either the gap is real, or it is known so well that a wrong choice would cost under 1%.
bool IsSettled(const Distribution& rival, const Distribution& leader) {
  if (rival.count < Race::kLeastSamples || leader.count < Race::kLeastSamples) return false;
  const double doubt = std::hypot(rival.uncertainty, leader.uncertainty);
  return rival.median - leader.median + (0.01 * leader.median) > 3.5 * doubt;
}

}  // namespace

Race::Race(size_t contenders) : contenders_(contenders), plan_(contenders) {
  std::iota(plan_.begin(), plan_.end(), size_t{0});
}

std::optional<size_t> Race::Next() const {
  return position_ < plan_.size() ? std::optional(plan_[position_]) : std::nullopt;
}

void Race::Record(const Sample& sample) {
  Contender& contender = contenders_[plan_[position_]];
  (sample.contended ? contender.contended : contender.clean).push_back({sample, round_});
  Advance();
}

void Race::Disqualify(size_t contender) {
  contenders_[contender].disqualified = true;
  while (position_ < plan_.size() && contenders_[plan_[position_]].disqualified) Advance();
}

void Race::Advance() {
  if (++position_ < plan_.size()) return;
  plan_.clear();
  position_ = 0;
  FindPace();
  if (++round_ < kMostRounds) PlanRound();
  // Alternating the direction keeps anyone from always following the same neighbour.
  if (round_ % 2 == 1) std::ranges::reverse(plan_);
}

std::vector<double> Race::Paced(const Contender& contender, double (*part)(const Sample&)) const {
  const double usual = paces_.empty() ? 1 : MedianOf(paces_);
  std::vector<double> times;
  for (const Lap& lap : contender.usable()) {
    // A round that was cut short has no pace of its own.
    const bool paced = !lap.sample.contended && lap.round < std::ssize(paces_);
    times.push_back(part(lap.sample) * (paced ? usual / paces_[lap.round] : 1));
  }
  return times;
}

// Of the times as they were taken, since pacing hides some of the noise.
double Race::SpreadOf(const Contender& contender) {
  std::vector<double> totals;
  for (const Lap& lap : contender.usable()) totals.push_back(TotalOf(lap.sample));
  return Quantile(totals, 0.75) - Quantile(totals, 0.25);
}

// The median of how much slower each contender was in this round than in its earlier ones.
void Race::FindPace() {
  std::vector<double> slowdowns;
  for (const Contender& contender : contenders_) {
    if (contender.clean.size() < 2 || contender.clean.back().round != round_) continue;
    std::vector<double> earlier;
    for (const Lap& lap : std::span(contender.clean).first(contender.clean.size() - 1))
      earlier.push_back(TotalOf(lap.sample) / paces_[lap.round]);
    const double slowdown = std::log(TotalOf(contender.clean.back().sample) / MedianOf(earlier));
    if (std::isfinite(slowdown)) slowdowns.push_back(slowdown);
  }
  const double before = paces_.empty() ? 1 : paces_.back();
  // One sample cannot tell the machine's pace from its own luck.
  paces_.push_back(slowdowns.size() < 2 ? before : std::exp(MedianOf(slowdowns)));
}

void Race::PlanRound() {
  std::vector<std::pair<size_t, Distribution>> field;
  for (size_t i = 0; i < contenders_.size(); ++i) {
    if (!contenders_[i].disqualified)
      field.emplace_back(i,
                         DistributionOf(Paced(contenders_[i], TotalOf), SpreadOf(contenders_[i])));
  }
  if (field.empty()) return;
  const auto& [leader, lead] =
      *std::ranges::min_element(field, {}, [](const auto& entry) { return entry.second.median; });
  const bool spent =
      lead.count >= kFewestSamples && spent_ns_ > kAllowanceNs + (kAllowanceCalls * lead.median);
  for (const auto& [index, times] : field) {
    const Contender& contender = contenders_[index];
    const bool retake = contender.clean.empty() && contender.contended.size() <= kMaxRetakes;
    const bool open = index == leader ? times.count < kLeastSamples
                                      : !IsDistant(times, lead) && !IsSettled(times, lead);
    if (retake || (open && !spent)) plan_.push_back(index);
  }
  // Rivals are compared with the leader under the same conditions.
  if (!plan_.empty() && !std::ranges::binary_search(plan_, leader)) {
    plan_.insert(std::ranges::lower_bound(plan_, leader), leader);
  }
}

std::optional<SampleSummary> Race::SummaryOf(size_t contender) const {
  Contender one = contenders_[contender];
  if (one.usable().empty() || one.disqualified) return std::nullopt;
  const auto lacks_clean = [](const Contender& other) {
    return !other.disqualified && other.clean.empty() && !other.contended.empty();
  };
  if (std::ranges::any_of(contenders_, lacks_clean)) {
    for (Lap& lap : std::exchange(one.clean, {})) {
      lap.sample.contended = true;
      one.contended.push_back(lap);
    }
  }
  return SampleSummary{.kernel_ns = MedianOf(Paced(one, KernelOf)),
                       .layout_ns = MedianOf(Paced(one, LayoutOf)),
                       .spread_ns = SpreadOf(one),
                       .samples = static_cast<int>(one.usable().size()),
                       .contended = one.clean.empty()};
}

}  // namespace kjudge
