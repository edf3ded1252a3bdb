#pragma once

#include <chrono>
#include <optional>

#include "server/dispatch/dispatcher.h"
#include "server/sharing/contest.h"

namespace kjudge {

// Ranking more variants takes over a millisecond, for which other callers are not made to wait.
inline constexpr size_t kMostRankedAtOnce = 1000;

// A request for a pick. sharing.proto's ChooseRequest says what each field means.
struct Ask {
  CheckedProblem problem;
  std::string spelling;  // The line that was sent, if one was.
  Constraints constraints;
  JobEpoch job;
  std::chrono::nanoseconds wait{0};

  std::optional<Declaration> declaration;  // Its thread budget is filled in later.
  std::vector<std::string> excluded;
  bool any_reference = false;
  bool awaits_check = false;
  std::string host;
  std::string device_uuid;
  bool can_tune = false;
  uint64_t within_lease = 0;
  std::optional<uint64_t> context;  // None without a declaration.
  bool provisional = false;
  bool handed_on = false;
  bool is_repeat = false;

  std::string in_graph;
  double least_confidence = kLeastConfidence;
  std::optional<SearchLimits> search;
  absl::flat_hash_map<std::string, std::string> parameters;  // By variant, where they are given.
  std::string agreed;
  std::optional<JobEpisode> episode;
  uint64_t outlived_lease = 0;
  uint64_t outlived_store_fence = 0;
  std::vector<std::string> outlived_variants;

  bool IsLarge() const { return declaration && declaration->variants.size() > kMostRankedAtOnce; }
};

// The pick is first.
struct Chosen : Answer {
  bool is_jobs_pick = false;
  std::string replacement;
  bool made_jobs_pick = false;  // The job had none before this ask.
};

// One ask on its way to a pick: what it reads from the ledger, and what it stores. If another ask
// stores a job's pick between the two, this one takes that. Once enrolled, it never changes.
class Choice {
 public:
  // Where an ask stands.
  struct Standing {
    Answer answer;         // With Detail::kAll.
    bool decided = false;  // The job's pick stands, or its ranks have agreed on one. It is first.
    std::optional<Candidate> replacement;  // What an operator wants in place of that.
    bool made_jobs_pick = false;           // As in Chosen.
  };

  // These read memory only. An error refuses the ask.
  static absl::StatusOr<Choice> Open(Ask ask, const Dispatcher& dispatcher, Ledger& ledger);
  // Whether the store has its job and its declaration.
  bool IsEnrolled() const;
  absl::StatusOr<Standing> Consider() const;
  // Without ranking. The key is from an earlier standing.
  std::optional<ImplId> JobsPickAt(const std::optional<JobPickKey>& key) const;
  // Puts first the best candidate that can be trusted.
  absl::Status Settle(Standing& standing) const;
  bool HasPickToStore(const Standing& settled) const;
  // For a standing with nothing left to store.
  absl::StatusOr<Chosen> AnswerFrom(Standing settled) const;
  // Leaves the few candidates and rejections that are sent.
  void Shorten(RankedList& list) const;

  // These wait for the store.
  absl::Status Enrol();
  absl::Status StorePick(Standing& settled) const;

  const Ask& ask() const { return ask_; }
  bool IsLarge() const { return contest_ && contest_->by_name.size() > kMostRankedAtOnce; }
  // Null for a built-in op.
  const Contest* contest() const { return contest_ ? &*contest_ : nullptr; }
  // The ask's, under the job's thread budget.
  const Requirements& requirements() const { return requirements_; }

 private:
  Choice(Ask ask, const Dispatcher& dispatcher, Ledger& ledger)
      : ask_(std::move(ask)), dispatcher_(&dispatcher), ledger_(&ledger) {}

  // It asks about an external op that others have declared.
  bool IsOnlooker() const { return contest_ && !ask_.declaration; }
  absl::Status Declare(const Index& index);
  absl::Status OpenJob() const;
  absl::Status PutTrustedFirst(std::vector<Candidate>& candidates) const;
  absl::Status CheckThreadBudget(const Candidate& pick) const;
  void KeepGraphsVariant(Answer& answer) const;
  void FollowRepick(Standing& standing) const;
  bool BindsJob(const Standing& standing) const;
  // The ask's episode, unless the store has it.
  const JobEpisode* NewEpisode(const Index& index) const;
  absl::StatusOr<std::vector<Change>> ChangesToStore(const Standing& settled) const;
  absl::Status Store(const Standing& settled) const;

  Ask ask_;
  const Dispatcher* dispatcher_;
  Ledger* ledger_;
  Requirements requirements_;
  StoredDeclaration declared_;
  std::optional<Contest> contest_;
};

}  // namespace kjudge
