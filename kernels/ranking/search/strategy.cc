#include "kernels/ranking/search/strategy.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <ranges>

namespace kjudge {
namespace {

constexpr size_t kMostModelled = 160;

// The standard library's own way differs between its versions.
void MoveSampleToFront(std::span<uint32_t> items, size_t count, std::mt19937_64& random) {
  for (size_t i = 0; i < std::min(count, items.size()); ++i)
    std::swap(items[i], items[i + (random() % (items.size() - i))]);
}

// The `count` with the highest scores go first, in order.
void MoveBestToFront(std::span<uint32_t> items, size_t count, const std::vector<float>& scores) {
  const auto front = static_cast<ptrdiff_t>(std::min(count, items.size()));
  std::ranges::partial_sort(items, items.begin() + front, {},
                            [&](uint32_t item) { return std::pair(-scores[item], item); });
}

// The fastest, and an even spread of the rest.
std::vector<TrialResult> ResultsToModel(std::span<const TrialResult> all) {
  std::vector<TrialResult> sorted(all.begin(), all.end());
  std::ranges::sort(sorted, {},
                    [](const TrialResult& r) { return std::pair(r.nanoseconds, r.variant); });
  if (sorted.size() <= kMostModelled) return sorted;
  constexpr size_t kHalf = kMostModelled / 2;
  for (size_t i = 0; i < kHalf; ++i)
    sorted[kHalf + i] = sorted[kHalf + (i * (sorted.size() - kHalf) / kHalf)];
  sorted.resize(kMostModelled);
  return sorted;
}

// On its own a model is to tell the fast ones apart, and differences among the slow matter little.
float Emphasised(double speed) { return static_cast<float>(speed * speed); }

// Beside a prior it is to see by what factor that is off, which the slow ones show as well.
float Flattened(double speed) { return static_cast<float>(std::sqrt(speed)); }

// Results in order of speed, as a model takes them.
struct Lesson {
  Lesson(std::span<const TrialResult> results, float (*scale)(double)) {
    const std::vector<TrialResult> modelled = ResultsToModel(results);
    float speed = 1;
    for (const TrialResult& result : modelled) {
      // A failure counts as the slowest, since its neighbours are often among the best.
      if (std::isfinite(result.nanoseconds))
        speed = scale(modelled[0].nanoseconds / result.nanoseconds);
      tried.push_back(result.variant);
      speeds.push_back(speed);
    }
  }

  std::vector<uint32_t> tried;
  std::vector<float> speeds;
};

std::vector<const Feature*> FeaturesOf(const SearchSpace& space) {
  std::vector<const Feature*> features;
  for (const Feature& feature : space.features()) features.push_back(&feature);
  return features;
}

// The slowest are levelled, so that it spends nothing on telling them apart.
SpeedModel UnaidedModel(const SearchSpace& space, std::span<const TrialResult> results) {
  Lesson lesson(results, Emphasised);
  const float floor = lesson.speeds[(lesson.speeds.size() - 1) * 7 / 10];
  for (float& speed : lesson.speeds) speed = std::max(speed, floor);
  return {FeaturesOf(space), {}, std::move(lesson.tried), lesson.speeds};
}

float ExpectedGain(const SpeedModel::Outlook& outlook) {
  const float spread = std::sqrt(std::max(outlook.variance, 1e-8F));
  const float lead = (outlook.mean - 1) / spread;
  const float chance = std::erfc(-lead / std::numbers::sqrt2_v<float>) / 2;
  const float density = std::exp(-lead * lead / 2) / std::sqrt(2 * std::numbers::pi_v<float>);
  // Far below the best it underflows, and the lead still orders them.
  return lead < -6 ? lead : spread * ((lead * chance) + density);
}

}  // namespace

SearchStrategy::SearchStrategy(SearchSpace space, std::vector<Prior> priors, uint64_t seed)
    : space_(std::move(space)), seed_(seed) {
  shuffled_.resize(space_.size() - 1);
  std::iota(shuffled_.begin(), shuffled_.end(), 1);
  Random random(seed_);
  MoveSampleToFront(shuffled_, shuffled_.size(), random);
  for (Prior& prior : priors) AddPrior(std::move(prior));
  if (priors_.empty()) return;
  consensus_ = {std::vector<float>(space_.size()), false, 2};
  for (const Feature& prior : priors_) {
    for (size_t i = 0; i < space_.size(); ++i)
      consensus_.values[i] += prior.values[i] / static_cast<float>(priors_.size());
  }
}

// A prior that is itself from a search knows few variants, so a model of it fills the gaps.
void SearchStrategy::AddPrior(Prior prior) {
  std::vector<TrialResult> known;
  std::vector<uint32_t> unknown;
  for (uint32_t i = 0; i < prior.size(); ++i) {
    if (std::isnan(prior[i])) {
      unknown.push_back(i);
    } else {
      known.push_back({i, 1.0 / prior[i]});
      prior[i] = Flattened(prior[i]);
    }
  }
  if (known.empty()) return;
  if (!unknown.empty()) {
    const Lesson lesson(known, Flattened);
    const std::vector<float> means =
        SpeedModel(FeaturesOf(space_), {}, lesson.tried, lesson.speeds).Means(unknown);
    for (size_t i = 0; i < unknown.size(); ++i)
      prior[unknown[i]] = std::clamp(0.9F * means[i], 0.1F, 0.9F);
  }
  priors_.push_back({std::move(prior), false, 0.5});
}

std::vector<uint32_t> SearchStrategy::NextBatch(const SearchState& state, size_t count) const {
  count = std::min(count, state.open.size());
  Random random(seed_ + state.results.size() + (state.pending.size() << 20));
  const auto timed = static_cast<size_t>(std::ranges::count_if(
      state.results, [](const TrialResult& result) { return std::isfinite(result.nanoseconds); }));
  if (count == 0 || space_.features().empty() || timed < (priors_.empty() ? 6 : 3))
    return Opening(state, count, random);

  const SpeedModel model = Fit(state.results);
  std::vector<SpeedModel::Outlook> outlooks;
  for (const uint32_t variant : Shortlist(state, model, random))
    outlooks.push_back(model.OutlookOf(variant));
  for (const uint32_t variant : state.pending | std::views::take(kMostModelled))
    outlooks.push_back(model.OutlookOf(variant));
  const auto take_last = [&] {
    const SpeedModel::Outlook chosen = std::move(outlooks.back());
    outlooks.pop_back();
    model.Anticipate(chosen, outlooks);
    return chosen.variant;
  };
  for (size_t i = 0; i < std::min(state.pending.size(), kMostModelled); ++i) take_last();
  // Priors favour many variants that are alike, so two choices in three are of new ground.
  std::vector<bool> is_beside_tried(space_.size());
  const auto mark_neighbours = [&](uint32_t tried) {
    for (const SpeedModel::Outlook& outlook : outlooks) {
      if (space_.StepsBetween(outlook.variant, tried) < 2) is_beside_tried[outlook.variant] = true;
    }
  };
  if (model.is_aided()) {
    for (const TrialResult& result : ResultsToModel(state.results)) mark_neighbours(result.variant);
  }
  std::vector<uint32_t> batch;
  while (batch.size() < count && !outlooks.empty()) {
    const bool ventures = model.is_aided() && (state.results.size() + batch.size()) % 3 != 0;
    const auto worth = [&](const SpeedModel::Outlook& outlook) {
      return std::pair(ventures && !is_beside_tried[outlook.variant], ExpectedGain(outlook));
    };
    std::swap(*std::ranges::max_element(outlooks, {}, worth), outlooks.back());
    batch.push_back(take_last());
    mark_neighbours(batch.back());
  }
  return batch;
}

// The priors' favourites, with some at random, which show where the priors do not hold.
std::vector<uint32_t> SearchStrategy::Opening(const SearchState& state, size_t count,
                                              Random& random) const {
  std::vector<uint32_t> open = state.open;
  const size_t done = state.results.size() + state.pending.size();
  for (size_t i = 0; i < count; ++i) {
    const std::span<uint32_t> rest = std::span(open).subspan(i);
    const size_t turn = done + i;
    if (priors_.empty() || turn >= 16 || (turn > 2 && (turn + 1) % 4 < 2)) {
      const auto is_open = [&](uint32_t variant) { return std::ranges::count(rest, variant) > 0; };
      const auto front = std::span(shuffled_).first(std::min<size_t>(shuffled_.size(), 48));
      if (const auto next = std::ranges::find_if(front, is_open); next != front.end()) {
        std::iter_swap(rest.begin(), std::ranges::find(rest, *next));
      } else {
        MoveSampleToFront(rest, 1, random);
      }
    } else {
      MoveBestToFront(
          rest, 1, turn % 2 == 1 ? consensus_.values : priors_[turn / 4 % priors_.size()].values);
    }
  }
  open.resize(count);
  return open;
}

// Priors are dropped for as long as the results are likelier without them.
SpeedModel SearchStrategy::Fit(std::span<const TrialResult> results) const {
  constexpr double kTrustInPriors = 5;  // In evidence.
  if (priors_.empty()) return UnaidedModel(space_, results);
  const Lesson lesson(results, Flattened);
  std::vector<const Feature*> features = FeaturesOf(space_);
  const double without_priors = SpeedModel(features, {}, lesson.tried, lesson.speeds).evidence();
  std::vector<SpeedModel::Trend> trends = {{&consensus_.values, 1, 0.1F}};
  features.push_back(&consensus_);
  for (const Feature& prior : priors_) {
    if (priors_.size() == 1) break;
    features.push_back(&prior);
    trends.push_back({&prior.values, 0, 0.15F / static_cast<float>(priors_.size())});
  }
  SpeedModel aided(std::move(features), std::move(trends), lesson.tried, lesson.speeds);
  if (aided.evidence() + kTrustInPriors > without_priors) return aided;
  return UnaidedModel(space_, results);
}

// A variance costs far more than a mean, and a mean more than a glance, so each is for fewer.
std::vector<uint32_t> SearchStrategy::Shortlist(const SearchState& state, const SpeedModel& model,
                                                Random& random) const {
  constexpr size_t kSampled = 3000;
  constexpr size_t kByMean = 500;
  constexpr size_t kAtRandom = 300;
  std::vector<uint32_t> open = state.open;
  const std::vector<TrialResult> modelled = ResultsToModel(state.results);
  const auto is_near_a_leader = [&](uint32_t variant) {
    return std::ranges::any_of(modelled | std::views::take(3), [&](const TrialResult& leader) {
      return space_.StepsBetween(variant, leader.variant) <= 2;
    });
  };
  size_t kept = std::min<size_t>(
      std::ranges::stable_partition(open, is_near_a_leader).begin() - open.begin(), kSampled);
  if (!priors_.empty()) {
    MoveBestToFront(std::span(open).subspan(kept), kByMean, consensus_.values);
    kept = std::min(kept + kByMean, open.size());
  }
  MoveSampleToFront(std::span(open).subspan(kept), kSampled, random);
  open.resize(std::min(kept + kSampled, open.size()));

  const std::vector<float> means = model.Means(open);
  std::vector<float> scores(space_.size());
  for (size_t i = 0; i < open.size(); ++i) scores[open[i]] = means[i];
  MoveBestToFront(open, kByMean, scores);
  if (open.size() > kByMean) MoveSampleToFront(std::span(open).subspan(kByMean), kAtRandom, random);
  open.resize(std::min(kByMean + kAtRandom, open.size()));
  return open;
}

}  // namespace kjudge
