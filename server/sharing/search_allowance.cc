#include "server/sharing/search_allowance.h"

#include <algorithm>

namespace kjudge {
namespace {

// By default a search has so many more after an edit, or after its first variant that runs.
constexpr int64_t kLeastTrials = 32;

}  // namespace

void SearchAllowance::Begin(SearchRecord record, bool is_stored, int64_t trials, size_t variants) {
  record_ = std::move(record);
  variants_ = variants;
  most_trials_ = has_firm_trials() ? limits_.trials : kUnbounded;
  if (limits_.is_default())
    most_trials_ = std::max(kDefaultTrials, is_stored ? 0 : trials + kLeastTrials);
  wants_all_ = std::cmp_greater_equal(limits_.trials, variants);
  trials_at_last_gain_ = trials;
}

void SearchAllowance::Refund(int64_t trials) {
  if (has_firm_trials()) most_trials_ = SaturatingAdd(most_trials_, trials);
}

void SearchAllowance::NoteResults(std::optional<double> best_ns, int64_t trials) {
  has_times_ = best_ns.has_value();
  if (!best_ns) {
    // Without kjudge, a job would have found the few configs that run.
    if (limits_.is_default()) most_trials_ = std::max(most_trials_, trials + kLeastTrials);
  } else if (!time_at_last_gain_ || *best_ns <= 0.99 * *time_at_last_gain_) {
    time_at_last_gain_ = best_ns;
    trials_at_last_gain_ = trials;
  }
}

void SearchAllowance::NotePace(Clock::duration taken, size_t runs) {
  ns_a_run_ = std::chrono::duration<double, std::nano>(taken).count() / static_cast<double>(runs);
}

bool SearchAllowance::HasStoppedGaining(int64_t trials) const {
  // One who sets a limit means to spend it, so it takes longer to give up.
  const int64_t patience = limits_.is_default() ? 64 : std::max<int64_t>(128, trials / 2);
  return has_times_ && !wants_all_ && trials - trials_at_last_gain_ >= patience;
}

int64_t SearchAllowance::Room(int64_t trials) const {
  if (HasStoppedGaining(trials)) return 0;
  const int64_t room = std::max<int64_t>(most_trials_ - trials, 0);
  const std::optional<int64_t> left = NanosecondsLeft();
  if (!left) return room;
  // Half of what would fit, since the next variants may be slower. The first two set the pace.
  const double fits = ns_a_run_ ? (static_cast<double>(*left) / *ns_a_run_ / 2) - 1 : 2;
  const double least = has_times_ ? 0 : 2;  // Without a variant that runs, the caller would fail.
  return std::min(room, SaturatingRound(std::max(*left > 0 ? fits : 0, least)));
}

std::optional<int64_t> SearchAllowance::NanosecondsLeft() const {
  if (limits_.budget_ns == 0) return std::nullopt;
  return limits_.budget_ns - SoFar().spent_ns;
}

bool SearchAllowance::HasTimeFor(size_t runs) const {
  return static_cast<double>(NanosecondsLeft().value_or(kUnbounded)) >
         ns_a_run_.value_or(0) * static_cast<double>(runs);
}

bool SearchAllowance::Affords(size_t trials) const {
  const bool has_time = limits_.budget_ns == 0 || (ns_a_run_ && HasTimeFor(trials));
  return has_time && std::cmp_greater_equal(most_trials_, trials);
}

SearchRecord SearchAllowance::SoFar() const {
  SearchRecord record = record_;
  record.spent_ns += std::chrono::nanoseconds(Clock::now() - began_).count();
  record.is_vote_cut_short |= is_vote_cut_short_;  // A retake counts only once it has ended.
  return record;
}

// A limit that it did not reach may be of use to a later launch.
SearchRecord SearchAllowance::AtEnd(int64_t trials, bool has_tried_all) const {
  SearchRecord record = SoFar();
  record.is_vote_cut_short = is_vote_cut_short_;
  const bool is_exhausted = has_tried_all || HasStoppedGaining(trials);
  const bool is_out_of_trials = trials >= most_trials_;
  if (is_exhausted || is_out_of_trials)
    record.trials = std::max(record.trials, limits_.is_default() ? kDefaultTrials : limits_.trials);
  if (is_exhausted || !is_out_of_trials)
    record.budget_ns = std::max(record.budget_ns, limits_.budget_ns);
  // It had all the time that it could use.
  if (is_exhausted && has_firm_trials() && limits_.budget_ns == 0) record.budget_ns = kUnbounded;
  return record;
}

}  // namespace kjudge
