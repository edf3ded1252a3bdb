#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "kernels/ranking/search/space.h"
#include "kernels/ranking/search/speed_model.h"

namespace kjudge {

struct TrialResult {
  uint32_t variant = 0;
  double nanoseconds = 0;  // Infinite for a failure.
};

// Where a search stands.
struct SearchState {
  std::vector<TrialResult> results;
  std::vector<uint32_t> pending;  // Being tried.
  std::vector<uint32_t> open;     // May be tried.
};

// Chooses which variants to try next. Pure: equal inputs give equal batches.
class SearchStrategy {
 public:
  // The likeliest priors first.
  SearchStrategy(SearchSpace space, std::vector<Prior> priors, uint64_t seed);

  // All variants but the first, in random order. Random trials are taken from its front.
  const std::vector<uint32_t>& shuffled() const { return shuffled_; }
  // How many to try before a model is of use.
  size_t opening_size() const { return priors_.empty() ? 8 : 6; }

  // At most `count` of the open variants, the most promising first.
  std::vector<uint32_t> NextBatch(const SearchState& state, size_t count) const;

 private:
  using Random = std::mt19937_64;

  void AddPrior(Prior prior);
  std::vector<uint32_t> Opening(const SearchState& state, size_t count, Random& random) const;
  SpeedModel Fit(std::span<const TrialResult> results) const;
  std::vector<uint32_t> Shortlist(const SearchState& state, const SpeedModel& model,
                                  Random& random) const;

  SearchSpace space_;
  std::vector<Feature> priors_;
  Feature consensus_;  // Their mean.
  uint64_t seed_;
  std::vector<uint32_t> shuffled_;
};

}  // namespace kjudge
