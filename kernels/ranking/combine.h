#pragma once

#include <cstdint>
#include <span>

#include "absl/container/inlined_vector.h"
#include "kernels/core/measurement.h"

namespace kjudge {

// One kernel's time on one problem, from all the hosts that measured it.
struct CombinedTiming {
  const ImplId* kernel = nullptr;
  uint64_t revision = 0;                      // The kernel's, so that a search need not fetch that.
  std::span<const Observation> observations;  // Failures and outdated ones too.
  bool timed = false;                         // Whether any observation is a usable timing.
  bool contended = false;                     // Whether all of those are contended.
  bool failed = false;                        // Whether any observation is a failure.
  uint8_t retakes = 0;                        // The most of any.
  int64_t kernel_ns = 0;
  int64_t layout_ns = 0;
  double error = 0;

  // Whether the observation went into the time.
  bool Uses(const Measurement& measurement) const;
};

using CombinedTimings = absl::InlinedVector<CombinedTiming, 16>;

// Only ratios within a tuning run are trusted. Runs that share a kernel are scaled to agree on it,
// and each kernel takes the median of its scaled times, so a slow host changes no order. The
// result is ordered by kernel, and depends only on which observations there are.
CombinedTimings Combine(std::span<const Observation> observations);

const CombinedTiming* FindTiming(const CombinedTimings& timings, const ImplId& kernel);

}  // namespace kjudge
