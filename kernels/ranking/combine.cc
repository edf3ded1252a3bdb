#include "kernels/ranking/combine.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <vector>

#include "absl/container/btree_map.h"
#include "kernels/base/checked_math.h"

namespace kjudge {
namespace {

bool IsTiming(const Measurement& measurement) {
  return measurement.failure == Failure::kNone && measurement.protocol == kProtocolVersion;
}

CombinedTiming Summarise(std::span<const Observation> of_kernel) {
  CombinedTiming timing{.kernel = of_kernel[0].kernel,
                        .revision = of_kernel[0].kernel->kernel_revision_hash,
                        .observations = of_kernel};
  for (const Observation& observation : of_kernel) {
    const Measurement& value = observation.value;
    timing.failed |= value.failure != Failure::kNone;
    timing.retakes = std::max(timing.retakes, value.retakes);
    if (!IsTiming(value)) continue;
    timing.error = std::max(timing.error, value.error);
    if (!timing.timed || (timing.contended && !value.contended)) {
      timing.timed = true;
      timing.contended = value.contended;
      timing.kernel_ns = value.median_ns;
      timing.layout_ns = value.layout_ns;
    }
  }
  return timing;
}

using Times = absl::InlinedVector<double, 2>;

double MedianOfSorted(const Times& values) {
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double MedianOf(Times values) {
  std::ranges::sort(values);
  return MedianOfSorted(values);
}

double LogOf(int64_t nanoseconds) {
  return std::log(static_cast<double>(std::max<int64_t>(nanoseconds, 1)));
}

struct TuningRun {
  absl::btree_map<size_t, double> log_times;  // By index into the timings; anchors included.
  std::optional<double> slowness;  // Log of how much slower than the common scale it ran.
};

using RunKey = std::pair<absl::string_view, uint64_t>;
using TuningRuns = std::map<RunKey, TuningRun>;

TuningRuns GroupByRun(const CombinedTimings& timings) {
  TuningRuns runs;
  for (size_t i = 0; i < timings.size(); ++i) {
    for (const Observation& observation : timings[i].observations) {
      const Measurement& value = observation.value;
      if (!timings[i].Uses(value)) continue;
      TuningRun& run = runs[{value.host, value.run}];
      run.log_times[i] = LogOf(value.median_ns);
      const CombinedTiming* anchor =
          observation.anchor == nullptr ? nullptr : FindTiming(timings, *observation.anchor);
      if (anchor != nullptr) run.log_times.emplace(anchor - timings.data(), LogOf(value.anchor_ns));
    }
  }
  return runs;
}

// Gives a slowness to `first` and to every run that shared kernels connect to it. `scaled` has each
// kernel's log times, sorted, from the runs that have a slowness.
void ScaleConnectedRuns(TuningRun& first, TuningRuns& runs, std::vector<Times>& scaled) {
  std::vector<TuningRun*> connected;
  const auto join = [&](TuningRun& run, double slowness) {
    run.slowness = slowness;
    connected.push_back(&run);
    for (const auto& [kernel, log_time] : run.log_times) {
      Times& sorted = scaled[kernel];
      sorted.insert(std::ranges::upper_bound(sorted, log_time - slowness), log_time - slowness);
    }
  };
  join(first, 0);
  for (size_t before = 0; before != connected.size();) {
    before = connected.size();
    for (auto& [key, run] : runs) {
      if (run.slowness) continue;
      Times ratios;
      for (const auto& [kernel, log_time] : run.log_times) {
        if (!scaled[kernel].empty()) ratios.push_back(log_time - MedianOfSorted(scaled[kernel]));
      }
      if (!ratios.empty()) join(run, MedianOf(std::move(ratios)));
    }
  }
  // The typical run sets the scale, and the faster one of two.
  std::ranges::sort(connected, {}, &TuningRun::slowness);
  const double typical = connected[(connected.size() - 1) / 2]->slowness.value_or(0);
  for (TuningRun* run : connected) run->slowness = run->slowness.value_or(0) - typical;
}

void CombineRuns(CombinedTimings& timings) {
  TuningRuns runs = GroupByRun(timings);
  std::vector<Times> scaled(timings.size());
  for (auto& [key, run] : runs) {
    if (!run.slowness) ScaleConnectedRuns(run, runs, scaled);
  }
  for (CombinedTiming& timing : timings) {
    if (!timing.timed) continue;
    Times kernel_times;
    Times layout_times;
    for (const Observation& observation : timing.observations) {
      const Measurement& value = observation.value;
      if (!timing.Uses(value)) continue;
      const double scale = std::exp(-runs.at({value.host, value.run}).slowness.value_or(0));
      kernel_times.push_back(static_cast<double>(value.median_ns) * scale);
      layout_times.push_back(static_cast<double>(value.layout_ns) * scale);
    }
    timing.kernel_ns = SaturatingRound(MedianOf(std::move(kernel_times)));
    timing.layout_ns = SaturatingRound(MedianOf(std::move(layout_times)));
  }
}

// Revisions are hashes, so guesses from their even spread touch far less of a long list than
// halving does. It gives up with null, since nothing makes them even.
const CombinedTiming* GuessAt(uint64_t revision, std::span<const CombinedTiming> part) {
  constexpr int kMostGuesses = 8;
  uint64_t low = 0;
  uint64_t high = UINT64_MAX;
  for (int guess = 0; guess < kMostGuesses && !part.empty(); ++guess) {
    const double share = static_cast<double>(revision - low) / static_cast<double>(high - low);
    const size_t at =
        std::min(static_cast<size_t>(share * static_cast<double>(part.size())), part.size() - 1);
    if (part[at].revision == revision) return &part[at];
    const bool is_after = part[at].revision < revision;
    (is_after ? low : high) = part[at].revision;
    part = is_after ? part.subspan(at + 1) : part.first(at);
  }
  return nullptr;
}

}  // namespace

bool CombinedTiming::Uses(const Measurement& measurement) const {
  return IsTiming(measurement) && measurement.contended == contended;
}

CombinedTimings Combine(std::span<const Observation> observations) {
  constexpr size_t kFetchedAhead = 16;
  CombinedTimings timings;
  bool one_run = true;
  size_t start = 0;
  for (size_t i = 0; i < observations.size(); ++i) {
    if (i + kFetchedAhead < observations.size())
      __builtin_prefetch(&observations[i + kFetchedAhead].kernel->kernel_revision_hash);
    // A run is on one host, so the hosts' names, which are seldom in cache, stay unread.
    one_run &= observations[i].value.run == observations[0].value.run;
    if (i + 1 == observations.size() || *observations[i + 1].kernel != *observations[i].kernel) {
      timings.push_back(Summarise(observations.subspan(start, i + 1 - start)));
      start = i + 1;
    }
  }
  if (!one_run) CombineRuns(timings);
  return timings;
}

const CombinedTiming* FindTiming(const CombinedTimings& timings, const ImplId& kernel) {
  constexpr size_t kLong = 256;
  const CombinedTiming* guessed =
      timings.size() < kLong
          ? nullptr
          : GuessAt(kernel.kernel_revision_hash, {timings.data(), timings.size()});
  if (guessed != nullptr && *guessed->kernel == kernel) return guessed;
  const auto* found = std::ranges::partition_point(timings, [&](const CombinedTiming& timing) {
    return timing.revision == kernel.kernel_revision_hash
               ? *timing.kernel < kernel
               : timing.revision < kernel.kernel_revision_hash;
  });
  return found != timings.end() && *found->kernel == kernel ? found : nullptr;
}

}  // namespace kjudge
