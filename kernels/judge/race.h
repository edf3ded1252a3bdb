#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace kjudge {

struct Sample {
  double kernel_ns = 0;
  double layout_ns = 0;
  bool contended = false;
};

struct SampleSummary {
  double kernel_ns = 0;  // Medians.
  double layout_ns = 0;
  double spread_ns = 0;  // The interquartile range of the total.
  int samples = 0;
  bool contended = false;  // No clean sample could be had.
};

// Decides which contender to sample next and when to stop. It is fed times and owns no clock.
//
// Sampling goes in rounds, so that everyone is sampled before anyone is repeated and drift hits
// all alike. A contender sits a round out while it is clearly behind the leader, and the race
// ends when the leader has no rival that more samples could tell apart, or has cost too much.
//
// A machine's speed drifts, and contenders take part in different rounds. So each round's pace is
// found from those that ran in it, and medians are of times brought to one pace.
class Race {
 public:
  static constexpr int kLeastSamples = 11;
  static constexpr int kMostRounds = 60;

  // No round starts once the race has cost this time and this many of the leader's calls, unless
  // the leader has fewer samples than a median needs.
  static constexpr double kAllowanceNs = 4e8;
  static constexpr double kAllowanceCalls = 200;
  static constexpr int kFewestSamples = 5;

  explicit Race(size_t contenders);

  // The contender to sample, or nothing when the race is over.
  std::optional<size_t> Next() const;
  // Of the contender that Next gave.
  void Record(const Sample& sample);
  void Disqualify(size_t contender);
  // Counts time against the allowance: verification and warm-up as well as samples.
  void Charge(double nanoseconds) { spent_ns_ += nanoseconds; }

  bool first_round_done() const { return round_ > 0; }
  // On like terms: if some contender has no clean sample, all count all of theirs, as contended.
  // Nothing for one that was disqualified or never sampled.
  std::optional<SampleSummary> SummaryOf(size_t contender) const;

 private:
  struct Lap {
    Sample sample;
    int round;
  };

  struct Contender {
    std::vector<Lap> clean;
    std::vector<Lap> contended;
    bool disqualified = false;

    const std::vector<Lap>& usable() const { return clean.empty() ? contended : clean; }
  };

  // A part of each usable sample, as it would have been at the usual pace.
  std::vector<double> Paced(const Contender& contender, double (*part)(const Sample&)) const;
  static double SpreadOf(const Contender& contender);
  void FindPace();
  void Advance();
  void PlanRound();

  std::vector<Contender> contenders_;
  std::vector<size_t> plan_;  // This round's contenders.
  size_t position_ = 0;
  int round_ = 0;
  double spent_ns_ = 0;
  std::vector<double> paces_;  // Of each finished round: 2 is half as fast as the first.
};

}  // namespace kjudge
