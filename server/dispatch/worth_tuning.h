#pragma once

#include <algorithm>

#include "kernels/base/checked_math.h"
#include "kernels/core/ranked_list.h"

namespace kjudge {

inline constexpr double kLeastConfidence = 0.85;

// Whether a prediction is sure enough to go without tuning.
inline bool IsConfident(const Candidate& candidate, double least = kLeastConfidence) {
  return candidate.evidence == Evidence::kPredicted && candidate.confidence >= least;
}

// Null if the device has no candidate.
inline const Candidate* BestOn(const RankedList& list, const std::string& device) {
  const auto best = std::ranges::find(list.candidates, device, &Candidate::device);
  return best == list.candidates.end() ? nullptr : &*best;
}

// Whether a device could plausibly win. Estimates are seldom three times off, so timing a device
// whose best total is this far behind only costs time. It is still tuned when a request names it.
inline bool IsWorthTuning(const RankedList& list, const std::string& device) {
  constexpr int64_t kHopelessFactor = 10;
  int64_t best = kUnbounded;
  int64_t best_here = kUnbounded;
  for (const Candidate& candidate : list.candidates) {
    best = std::min(best, candidate.total_ns);
    if (candidate.device == device) best_here = std::min(best_here, candidate.total_ns);
  }
  return best_here <= SaturatingMultiply(best, kHopelessFactor);
}

}  // namespace kjudge
