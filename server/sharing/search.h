#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/ranking/search/strategy.h"
#include "server/sharing/jury.h"
#include "server/sharing/search_allowance.h"
#include "server/sharing/wait.h"

namespace kjudge {

// One run of the search of one problem. It hands out batches, and reads their results from the
// store. Only the planner's thread may use it, but for the last three methods.
class Search {
 public:
  // With no order: a leader is to wait for the others' batches, or else its part is over.
  struct Turn {
    LeaseOrder order;
    bool is_parked = false;
  };

  // It has the limits and the variants of `opener`.
  Search(AskerPtr opener, std::string first_variant, Ledger& ledger);

  // For the holder of a lease, which has reported any earlier batch.
  Turn Next(uint64_t fence, bool leads, int parallel_compiles);
  // It has reported any batch that it had.
  void Finish(uint64_t fence);
  // A batch that it still has is open again.
  void Leave(uint64_t fence, bool is_lost);

  // Whether a caller has the limits that it has.
  bool Suits(const Contest& callers) const;
  bool takes_helpers() const { return takes_helpers_; }
  bool is_over() const { return is_over_; }

 private:
  using Clock = std::chrono::steady_clock;
  enum class Stage : uint8_t { kOpen, kHanded, kPassed, kFailed, kBarred };

  struct Batch {
    std::vector<uint32_t> entrants;
    std::vector<uint32_t> rechecks;
    std::optional<uint32_t> anchor;
    Clock::time_point handed;
    JuryPanel jury;
  };

  const Contest& contest() const { return *opener_->choice.contest(); }
  const std::string& NameOf(uint32_t variant) const;
  void Begin();
  void Resume(const Index& index);
  void ReadResults();
  void Reopen(const Batch& batch, bool have_run);
  void ChooseAnchor(bool is_overturned);
  void ReadVote(const std::vector<VariantRecord>& records, bool is_overturned);
  void CountTrials();
  bool IsJuryDue() const;
  // Only one batch at a time may bring in new jurors, so that the limit holds.
  bool AwaitsVote() const;
  // Configs whose results are erratic could be outvoted and let back in for ever.
  bool IsGoingInCircles() const { return batches_handed_ > (2 * trials_) + 32; }
  size_t Room() const;
  size_t BatchSize(size_t room, int parallel_compiles) const;
  std::vector<uint32_t> ChooseBatch(size_t size);
  std::vector<uint32_t> Finalists() const;
  std::vector<uint32_t> UntimedJurors() const;
  JuryPanel SummonJury() const;
  LeaseOrder Hand(uint64_t fence, std::vector<uint32_t> entrants);
  LeaseOrder LastHope() const;
  Turn Conclude(uint64_t fence);

  AskerPtr opener_;
  std::string first_variant_;
  Ledger& ledger_;
  SearchAllowance allowance_;
  std::unique_ptr<SearchStrategy> strategy_;

  std::vector<Stage> stages_;  // By variant, as the next two are.
  std::vector<bool> has_run_;
  std::vector<bool> is_trial_;  // Of those that have run: jurors count only against a given limit.
  SearchState state_;
  std::vector<uint32_t> passed_;       // In the order of their batches.
  std::vector<uint32_t> doubted_;      // They agreed with a variant that has since been outvoted.
  std::map<uint64_t, Batch> batches_;  // By fence.
  std::optional<uint32_t> anchor_;
  Jury jury_;
  int64_t trials_ = 0;  // Variants that have run or been handed out, in any launch.
  int batches_handed_ = 0;
  bool has_lost_batch_ = false;
  bool has_had_final_ = false;

  std::atomic<bool> takes_helpers_ = false;
  std::atomic<bool> is_over_ = false;
};

}  // namespace kjudge
