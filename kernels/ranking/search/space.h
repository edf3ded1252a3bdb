#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace kjudge {

// One way in which variants differ.
struct Feature {
  std::vector<float> values;    // By variant, from 0 to 1.
  bool is_categorical = false;  // Then all unequal values are 1 apart.
  float relevance = 1;          // What is expected of it before any trial, against a parameter's.
};

// A variant that was tried, here or elsewhere.
struct NamedTime {
  std::string parameters;  // For ParametersIn.
  double nanoseconds = 0;  // Infinite for a failure.
};

// Each variant's speed somewhere else, as a share of the best there. NaN where that is not known.
using Prior = std::vector<float>;

// The variants of an op, as points.
class SearchSpace {
 public:
  // A text for ParametersIn for each variant.
  explicit SearchSpace(std::span<const std::string> variants);

  size_t size() const { return size_; }
  const std::vector<Feature>& features() const { return features_; }
  // In how many parameters they differ.
  int StepsBetween(uint32_t a, uint32_t b) const;
  // Summed over the features, each of which adds up to its relevance.
  float DistanceBetween(uint32_t a, uint32_t b) const;

  // A time counts for every variant that agrees in the parameters which both have. It is empty
  // unless those are at least half of the ones that vary here.
  Prior PriorFrom(std::span<const NamedTime> times) const;

 private:
  struct Axis {
    std::string name;
    absl::flat_hash_map<std::string, uint32_t> levels;  // By value. "" where a variant lacks it.
    std::vector<uint32_t> level_of;                     // By variant.
  };

  void AddFeaturesOf(const Axis& axis);

  size_t size_;
  std::vector<Axis> axes_;  // Those that vary, by name.
  std::vector<Feature> features_;
};

}  // namespace kjudge
