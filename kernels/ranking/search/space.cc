#include "kernels/ranking/search/space.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <optional>

#include "absl/strings/numbers.h"
#include "kernels/ranking/search/parameters.h"

namespace kjudge {
namespace {

constexpr size_t kMostAxes = 48;

// Each value's place among the distinct ones.
std::vector<float> PlacesOf(const std::vector<double>& values) {
  std::vector<double> sorted = values;
  std::ranges::sort(sorted);
  sorted.erase(std::ranges::unique(sorted).begin(), sorted.end());
  std::vector<float> places;
  places.reserve(values.size());
  for (const double value : values) {
    const auto place = static_cast<float>(std::ranges::lower_bound(sorted, value) - sorted.begin());
    places.push_back(place / static_cast<float>(std::max<size_t>(sorted.size() - 1, 1)));
  }
  return places;
}

// Sizes that are powers of two tend to divide the work evenly.
double IsPowerOfTwo(double value) {
  int exponent = 0;
  return std::frexp(value, &exponent) == 0.5 ? 1 : 0;
}

uint64_t WithLevel(uint64_t key, uint32_t level) {
  return (std::rotl(key, 23) ^ (level + 1)) * 0x9E37'79B9'7F4A'7C15;
}

}  // namespace

SearchSpace::SearchSpace(std::span<const std::string> variants) : size_(variants.size()) {
  std::map<std::string, Axis> by_name;
  for (size_t i = 0; i < size_; ++i) {
    for (auto& [name, value] : ParametersIn(variants[i])) {
      if (by_name.size() >= 4 * kMostAxes && !by_name.contains(name)) continue;
      Axis& axis = by_name[name];
      if (axis.level_of.empty()) axis = {name, {{"", 0}}, std::vector<uint32_t>(size_)};
      const auto next = static_cast<uint32_t>(axis.levels.size());
      axis.level_of[i] = axis.levels.try_emplace(std::move(value), next).first->second;
    }
  }
  for (auto& [name, axis] : by_name) {
    const auto [least, most] = std::ranges::minmax(axis.level_of);
    if (least == most || axes_.size() >= kMostAxes) continue;
    if (least > 0) axis.levels.erase("");
    AddFeaturesOf(axes_.emplace_back(std::move(axis)));
  }
}

void SearchSpace::AddFeaturesOf(const Axis& axis) {
  std::vector<double> numbers(axis.levels.size() + 1);
  bool is_numeric = true;
  for (const auto& [value, level] : axis.levels) {
    // A limit that is not set is above any that is.
    numbers[level] = std::numeric_limits<double>::infinity();
    if (value.empty() || value == "none") continue;
    is_numeric &= absl::SimpleAtod(value, &numbers[level]) && std::isfinite(numbers[level]);
  }
  const auto places = [&axis](const auto& of_level) {
    std::vector<double> values(axis.level_of.size());
    std::ranges::transform(axis.level_of, values.begin(), of_level);
    return PlacesOf(values);
  };
  if (!is_numeric) {
    features_.push_back({places(std::identity()), /*is_categorical=*/true});
    return;
  }
  features_.push_back({places([&](uint32_t level) { return numbers[level]; })});
  if (axis.levels.size() < 3) return;
  std::vector<float> evenness =
      places([&](uint32_t level) { return IsPowerOfTwo(numbers[level]); });
  if (std::ranges::max(evenness) > 0) features_.push_back({std::move(evenness), false, 0.5});
}

int SearchSpace::StepsBetween(uint32_t a, uint32_t b) const {
  int steps = 0;
  for (const Axis& axis : axes_) steps += axis.level_of[a] != axis.level_of[b] ? 1 : 0;
  return steps;
}

float SearchSpace::DistanceBetween(uint32_t a, uint32_t b) const {
  float distance = 0;
  for (const Feature& feature : features_) {
    const float gap = std::abs(feature.values[a] - feature.values[b]);
    distance += feature.relevance * (feature.is_categorical ? std::ceil(gap) : gap);
  }
  return distance;
}

Prior SearchSpace::PriorFrom(std::span<const NamedTime> times) const {
  if (times.empty()) return {};
  const auto value_in = [](const Parameters& parameters, const Axis& axis) {
    const auto found = std::ranges::find(parameters, axis.name, &Parameters::value_type::first);
    return found == parameters.end() ? std::string() : found->second;
  };
  std::vector<const Axis*> shared;
  const Parameters first = ParametersIn(times[0].parameters);
  for (const Axis& axis : axes_) {
    if (axis.levels.contains("") || !value_in(first, axis).empty()) shared.push_back(&axis);
  }
  if (shared.empty() || 2 * shared.size() < axes_.size()) return {};

  absl::flat_hash_map<uint64_t, double> best_times;
  double best = std::numeric_limits<double>::infinity();
  for (const NamedTime& time : times) {
    const Parameters parameters = ParametersIn(time.parameters);
    std::optional<uint64_t> key = 0;
    for (const Axis* axis : shared) {
      const auto level = axis->levels.find(value_in(parameters, *axis));
      key = key && level != axis->levels.end() ? std::optional(WithLevel(*key, level->second))
                                               : std::nullopt;
    }
    if (!key) continue;
    double& kept = best_times.try_emplace(*key, time.nanoseconds).first->second;
    kept = std::min(kept, time.nanoseconds);
    best = std::min(best, kept);
  }
  Prior prior(size_, std::numeric_limits<float>::quiet_NaN());
  bool knows_any = false;
  for (size_t i = 0; i < size_ && std::isfinite(best); ++i) {
    uint64_t key = 0;
    for (const Axis* axis : shared) key = WithLevel(key, axis->level_of[i]);
    const auto found = best_times.find(key);
    if (found == best_times.end()) continue;
    prior[i] = static_cast<float>(best / found->second);
    knows_any = true;
  }
  return knows_any ? prior : Prior();
}

}  // namespace kjudge
