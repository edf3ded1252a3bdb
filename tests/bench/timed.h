#pragma once

#include <cmath>
#include <random>

#include "tests/bench/baselines.h"
#include "tests/bench/suite.h"

namespace kjudge {

struct Timed {
  Baseline work;
  std::vector<double> samples;

  // About two milliseconds of calls, after as many again to warm caches and wake threads.
  void Sample() {
    constexpr double kSampleNs = 2e6;
    const auto time_calls = [this](double each_ns) {
      const auto calls = static_cast<int64_t>(std::ceil(kSampleNs / std::max(each_ns, 1.0)));
      return TimeNs([&] {
               for (int64_t i = 0; i < calls; ++i) work.call();
             }) /
             static_cast<double>(calls);
    };
    const double known_ns = samples.empty() ? TimeNs(work.call) : samples.back();
    samples.push_back(time_calls(known_ns < 10 * kSampleNs ? time_calls(known_ns) : known_ns));
  }
  double median() const { return Median(samples); }
};

// Takes turns in a shuffled order. Baselines far behind the best one are dropped early.
inline void Interleave(Timed& ours, std::vector<Timed>& baselines, double far_behind) {
  constexpr int kRounds = 41;
  std::mt19937_64 random(4);
  // Short kernels get more rounds, so that one burst of noise cannot decide a row.
  const auto until = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  for (int round = 0; round < kRounds || std::chrono::steady_clock::now() < until; ++round) {
    std::vector<Timed*> order = {&ours};
    for (Timed& baseline : baselines) order.push_back(&baseline);
    std::ranges::shuffle(order, random);
    for (Timed* timed : order) timed->Sample();
    if (round < 2 || baselines.empty()) continue;
    const double best = std::ranges::min_element(baselines, {}, &Timed::median)->median();
    std::erase_if(baselines, [=](const Timed& baseline) {
      return std::ranges::min(baseline.samples) > far_behind * best;
    });
  }
}

}  // namespace kjudge
