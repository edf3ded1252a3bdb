#pragma once

#include <chrono>
#include <optional>

#include "server/sharing/search_limits.h"

namespace kjudge {

// What one run of a search may still spend. `trials` is always how many variants have run or been
// handed out, in any launch.
class SearchAllowance {
 public:
  using Clock = std::chrono::steady_clock;

  explicit SearchAllowance(const SearchLimits& limits) : limits_(limits) {}

  // `record` has only its key, unless earlier runs have stored it.
  void Begin(SearchRecord record, bool is_stored, int64_t trials, size_t variants);
  // For when all of those have been ruled out.
  void Refund(int64_t trials);
  // After each batch. `best_ns` is missing until some variant has a time.
  void NoteResults(std::optional<double> best_ns, int64_t trials);
  void NotePace(Clock::duration taken, size_t runs);

  // How many more variants one batch may have. 0 when the search should end.
  int64_t Room(int64_t trials) const;
  int64_t most_trials() const { return most_trials_; }
  // Only a limit that was given must hold when a vote needs more.
  bool LimitsJurors() const { return limits_.CountsJurors(variants_); }
  void NoteVote(bool is_in_doubt) {
    is_vote_cut_short_ = is_in_doubt && limits_.BindsJury(variants_);
  }
  // Whether both limits are known to allow so many trials.
  bool Affords(size_t trials) const;
  std::optional<int64_t> NanosecondsLeft() const;
  bool HasTimeFor(size_t runs) const;

  SearchRecord SoFar() const;
  SearchRecord AtEnd(int64_t trials, bool has_tried_all) const;

 private:
  bool has_firm_trials() const { return limits_.trials > 0; }
  bool HasStoppedGaining(int64_t trials) const;

  SearchLimits limits_;
  SearchRecord record_;  // As it was when this run began.
  size_t variants_ = 0;
  Clock::time_point began_ = Clock::now();
  int64_t most_trials_ = 0;
  bool wants_all_ = false;
  bool has_times_ = false;
  bool is_vote_cut_short_ = false;
  int64_t trials_at_last_gain_ = 0;
  std::optional<double> time_at_last_gain_;
  std::optional<double> ns_a_run_;  // In the latest batch.
};

}  // namespace kjudge
