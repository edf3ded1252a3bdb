#pragma once

#include <chrono>
#include <optional>

#include "server/dispatch/dispatcher.h"
#include "server/sharing/contest.h"

namespace kjudge {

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
  std::string host;
  std::string device_uuid;
  bool can_tune = false;
  uint64_t within_lease = 0;
  std::optional<uint64_t> context;  // None without a declaration.
  bool provisional = false;
};

// One ask on its way to a pick: what it reads from the ledger, and what it stores. If another
// daemon stores a job's pick between the two, the ask takes that one.
class Choice {
 public:
  // Where an ask stands.
  struct Standing {
    Answer answer;         // With Detail::kAll.
    bool decided = false;  // The job's pick stands, and is first.
  };

  // Stores nothing.
  static absl::StatusOr<Choice> Open(Ask ask, const Dispatcher& dispatcher, Ledger& ledger);

  // An error refuses the ask. The first call that passes stores the job and the declaration.
  absl::StatusOr<Standing> Consider();
  // Takes the best candidate that can be trusted, and stores it if there is a job.
  absl::StatusOr<Answer> Conclude(Standing standing);

  const Ask& ask() const { return ask_; }
  // Null for a built-in op.
  const Contest* contest() const { return contest_ ? &*contest_ : nullptr; }
  // The ask's, under the job's thread budget.
  const Requirements& requirements() const { return requirements_; }

 private:
  Choice(Ask ask, const Dispatcher& dispatcher, Ledger& ledger)
      : ask_(std::move(ask)), dispatcher_(&dispatcher), ledger_(&ledger) {}

  absl::Status Declare(const Index& index);
  absl::Status OpenJob();
  absl::Status FollowJobsBudget();
  absl::StatusOr<Standing> Rank();
  absl::Status Settle(Standing& standing);
  absl::Status PutTrustedFirst(std::vector<Candidate>& candidates) const;
  absl::Status CheckThreadBudget(const Candidate& pick) const;
  absl::Status StorePick(const JobPickKey& key, const Answer& answer);

  Ask ask_;
  const Dispatcher* dispatcher_;
  Ledger* ledger_;
  Requirements requirements_;
  StoredDeclaration declared_;
  std::optional<Contest> contest_;
  bool introduced_ = false;
};

}  // namespace kjudge
