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
// ends when the leader has no rival that more samples could tell apart.
class Race {
 public:
  static constexpr int kLeastSamples = 11;
  static constexpr int kMostRounds = 60;

  explicit Race(size_t contenders);

  // The contender to sample, or nothing when the race is over.
  std::optional<size_t> Next() const;
  // Both are about the contender that Next gave.
  void Record(const Sample& sample);
  void Disqualify();

  bool first_round_done() const { return round_ > 0; }
  // Nothing for one that was disqualified or never sampled.
  std::optional<SampleSummary> SummaryOf(size_t contender) const;

 private:
  struct Contender {
    std::vector<Sample> clean;
    std::vector<Sample> contended;
    bool disqualified = false;

    const std::vector<Sample>& usable() const { return clean.empty() ? contended : clean; }
  };

  void Advance();
  void PlanRound();

  std::vector<Contender> contenders_;
  std::vector<size_t> plan_;  // This round's contenders.
  size_t position_ = 0;
  int round_ = 0;
};

}  // namespace kjudge
