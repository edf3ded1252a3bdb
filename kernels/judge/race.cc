#include "kernels/judge/race.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/core/measurement.h"

namespace kjudge {
namespace {

double TotalOf(const Sample& sample) { return sample.kernel_ns + sample.layout_ns; }

class Distribution {
 public:
  template <typename Projection>
  Distribution(const std::vector<Sample>& samples, Projection project) {
    for (const Sample& sample : samples) sorted_.push_back(std::invoke(project, sample));
    std::ranges::sort(sorted_);
  }

  double count() const { return static_cast<double>(sorted_.size()); }
  double best() const { return sorted_.front(); }
  double median() const { return Quantile(0.5); }
  double spread() const { return Quantile(0.75) - Quantile(0.25); }
  // The standard error of the median, were the noise normal.
  double uncertainty() const { return 0.93 * spread() / std::sqrt(count()); }

 private:
  double Quantile(double fraction) const {
    const double position = fraction * (count() - 1);
    const auto below = static_cast<size_t>(position);
    return std::lerp(sorted_[below], sorted_[std::min(below + 1, sorted_.size() - 1)],
                     position - std::floor(position));
  }

  std::vector<double> sorted_;
};

// Judged by its best sample, since noise only ever adds time.
bool IsDistant(const Distribution& rival, const Distribution& leader) {
  const double ratio = rival.best() / leader.median();
  return ratio > 5 || (rival.count() >= 2 && ratio > 2) || (rival.count() >= 4 && ratio > 1.25);
}

// Either the gap is real, or it is known so well that a wrong choice would cost under 1%.
bool IsSettled(const Distribution& rival, const Distribution& leader) {
  if (rival.count() < Race::kLeastSamples || leader.count() < Race::kLeastSamples) return false;
  const double doubt = std::hypot(rival.uncertainty(), leader.uncertainty());
  return rival.median() - leader.median() + (0.01 * leader.median()) > 3.5 * doubt;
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
  (sample.contended ? contender.contended : contender.clean).push_back(sample);
  Advance();
}

void Race::Disqualify() {
  contenders_[plan_[position_]].disqualified = true;
  Advance();
}

void Race::Advance() {
  if (++position_ < plan_.size()) return;
  plan_.clear();
  position_ = 0;
  if (++round_ < kMostRounds) PlanRound();
  // Alternating the direction keeps anyone from always following the same neighbour.
  if (round_ % 2 == 1) std::ranges::reverse(plan_);
}

void Race::PlanRound() {
  std::vector<std::pair<size_t, Distribution>> field;
  for (size_t i = 0; i < contenders_.size(); ++i) {
    if (!contenders_[i].disqualified)
      field.emplace_back(i, Distribution(contenders_[i].usable(), TotalOf));
  }
  if (field.empty()) return;
  const auto& [leader, lead] =
      *std::ranges::min_element(field, {}, [](const auto& entry) { return entry.second.median(); });
  for (const auto& [index, times] : field) {
    const Contender& contender = contenders_[index];
    const bool retake = contender.clean.empty() && contender.contended.size() <= kMaxRetakes;
    const bool open = index == leader ? times.count() < kLeastSamples
                                      : !IsDistant(times, lead) && !IsSettled(times, lead);
    if (retake || open) plan_.push_back(index);
  }
  // Rivals are compared with the leader under the same conditions.
  if (!plan_.empty() && !std::ranges::binary_search(plan_, leader)) {
    plan_.insert(std::ranges::lower_bound(plan_, leader), leader);
  }
}

std::optional<SampleSummary> Race::SummaryOf(size_t contender) const {
  const std::vector<Sample>& samples = contenders_[contender].usable();
  if (samples.empty() || contenders_[contender].disqualified) return std::nullopt;
  return SampleSummary{.kernel_ns = Distribution(samples, &Sample::kernel_ns).median(),
                       .layout_ns = Distribution(samples, &Sample::layout_ns).median(),
                       .spread_ns = Distribution(samples, TotalOf).spread(),
                       .samples = static_cast<int>(samples.size()),
                       .contended = samples[0].contended};
}

}  // namespace kjudge
