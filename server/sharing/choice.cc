#include "server/sharing/choice.h"

#include <algorithm>
#include <ctime>

#include "kernels/base/status.h"
#include "kernels/core/spelling.h"
#include "server/dispatch/declared_targets.h"
#include "server/sharing/job_rules.h"

namespace kjudge {
namespace {

// Plans under the index's lock, and writes after letting go of it.
template <typename PlanChanges>
absl::Status PlanAndWrite(Ledger& ledger, absl::Status (Ledger::*write)(std::vector<Change>),
                          const PlanChanges& plan) {
  KJ_ASSIGN_OR_RETURN(std::vector<Change> changes, plan(ledger.Read().index));
  return changes.empty() ? absl::OkStatus() : (ledger.*write)(std::move(changes));
}

}  // namespace

absl::StatusOr<Choice> Choice::Open(Ask ask, const Dispatcher& dispatcher, Ledger& ledger) {
  Choice choice(std::move(ask), dispatcher, ledger);
  const Ledger::View view = ledger.Read();
  choice.requirements_ = choice.ask_.constraints.requirements;
  if (const JobEntry* job = view.index.sharing().FindJob(choice.ask_.job.name)) {
    choice.requirements_.threads = job->job.threads;
  }
  if (choice.ask_.problem.external()) KJ_RETURN_IF_ERROR(choice.Declare(view.index));
  return choice;
}

absl::Status Choice::Declare(const Index& index) {
  if (ask_.declaration) {
    Declaration& declaration = declared_.declaration;
    declaration = *ask_.declaration;
    declaration.threads = declaration.device_class.backend == "cpu" ? requirements_.threads : 0;
    KJ_ASSIGN_OR_RETURN(Catalogue whole, CatalogueOf(declaration));
    declared_.id = whole.id();
    declared_.catalogue = std::make_shared<const Catalogue>(std::move(whole));
  } else {
    KJ_ASSIGN_OR_RETURN(
        const StoredDeclaration* stored,
        FindDeclaration(ask_.problem, ask_.constraints, ask_.job, dispatcher_->devices(), index));
    declared_ = *stored;
    // A job that this ask opens must have the budget that its pick was made under.
    if (declared_.declaration.threads != 0) requirements_.threads = declared_.declaration.threads;
  }
  Contest contest{ProblemKey(ask_.problem), declared_.catalogue,
                  ask_.any_reference || declared_.declaration.source == kImportSource,
                  ask_.context.value_or(0)};
  if (!ask_.excluded.empty()) {
    KJ_ASSIGN_OR_RETURN(Catalogue part, CatalogueOf(declared_.declaration, ask_.excluded));
    contest.catalogue = std::make_shared<const Catalogue>(std::move(part));
  }
  contest_ = std::move(contest);
  return absl::OkStatus();
}

absl::StatusOr<Choice::Standing> Choice::Rank() {
  if (contest_) {
    KJ_RETURN_IF_ERROR(CheckJobVariants(ledger_->Read().index, ask_.job, declared_.declaration));
  }
  Purpose purpose = ForPick{};
  if (contest_) purpose = ForOwnVariants{contest_->catalogue, ask_.context};
  Standing standing;
  KJ_ASSIGN_OR_RETURN(standing.answer, dispatcher_->Rank(ask_.problem, ask_.constraints, ask_.job,
                                                         Detail::kAll, purpose));
  const Answer& answer = standing.answer;
  if (answer.job_pick != nullptr) {
    KJ_ASSIGN_OR_RETURN(standing.decided, PickStands(*answer.job_pick, answer.list));
  }
  if (answer.list.candidates.empty()) return absl::NotFoundError(answer.list.no_kernel);
  return standing;
}

absl::StatusOr<Choice::Standing> Choice::Consider() {
  if (std::exchange(introduced_, true)) return Rank();
  KJ_ASSIGN_OR_RETURN(Standing standing, Rank());
  const int threads = requirements_.threads;
  if (!contest_ || ask_.declaration) {
    KJ_RETURN_IF_ERROR(RetryConflicts([this] { return OpenJob(); }));
    KJ_RETURN_IF_ERROR(FollowJobsBudget());
  }
  if (ask_.declaration) {
    absl::Status stored = PlanAndWrite(*ledger_, &Ledger::WriteOrHold, [&](const Index& index) {
      return DeclarationChanges(index, declared_);
    });
    if (absl::IsInvalidArgument(stored)) return stored;
  }
  if (requirements_.threads != threads) return Rank();
  return standing;
}

absl::Status Choice::OpenJob() {
  if (ask_.job.name.empty()) return absl::OkStatus();
  return PlanAndWrite(*ledger_, &Ledger::Write, [&](const Index& index) {
    return OpenJobChanges(index, ask_.job.name, requirements_.threads, std::time(nullptr));
  });
}

// A rank on another daemon may have opened the job first, with another budget.
absl::Status Choice::FollowJobsBudget() {
  const Ledger::View view = ledger_->Read();
  const JobEntry* entry = view.index.sharing().FindJob(ask_.job.name);
  if (entry == nullptr || entry->job.threads == requirements_.threads) return absl::OkStatus();
  requirements_.threads = entry->job.threads;
  return contest_ ? Declare(view.index) : absl::OkStatus();
}

absl::StatusOr<Answer> Choice::Conclude(Standing standing) {
  constexpr size_t kCandidatesSent = 8;
  KJ_RETURN_IF_ERROR(RetryConflicts([&]() -> absl::Status {
    absl::Status settled = Settle(standing);
    if (absl::IsAborted(settled)) {
      KJ_ASSIGN_OR_RETURN(standing, Rank());
    }
    return settled;
  }));
  Answer& answer = standing.answer;
  if (answer.job_key && !dispatcher_->IsCurrent(answer)) {
    // So that the pick's own write does not outdate the answer. If a ban has come meanwhile, the
    // old revision is kept, and the caller asks again.
    KJ_ASSIGN_OR_RETURN(Standing stored, Rank());
    if (stored.decided) answer = std::move(stored.answer);
  }
  answer.list.candidates.resize(std::min(answer.list.candidates.size(), kCandidatesSent));
  answer.list.rejected.resize(std::min(answer.list.rejected.size(), kCandidatesSent));
  return std::move(answer);
}

absl::Status Choice::Settle(Standing& standing) {
  Answer& answer = standing.answer;
  std::vector<Candidate>& candidates = answer.list.candidates;
  if (!standing.decided) KJ_RETURN_IF_ERROR(PutTrustedFirst(candidates));
  // An onlooker's question must not fix an untuned variant on the ranks.
  const bool premature = contest_ && !ask_.declaration && !candidates[0].cleared() &&
                         !IsImported(candidates[0].impl_id);
  if (!answer.job_key || premature || ask_.provisional) return absl::OkStatus();
  absl::Status stored = StorePick(*answer.job_key, answer);
  // For a pick that stands there is at most a new spelling to store.
  if (!standing.decided || !absl::IsUnavailable(stored)) KJ_RETURN_IF_ERROR(stored);
  return CheckThreadBudget(candidates[0]);
}

// When tuning is unfinished, a pin, a ban or a prediction can leave an unchecked variant first.
absl::Status Choice::PutTrustedFirst(std::vector<Candidate>& candidates) const {
  // Imported variants are only ever named, and nobody can check them.
  if (!contest_ || IsImported(candidates[0].impl_id)) return absl::OkStatus();
  if (contest_->any_reference && candidates[0].evidence == Evidence::kNone) return absl::OkStatus();
  const ImplId& reference = contest_->catalogue->kernels()[0].id;
  const auto trusted = std::ranges::find_if(candidates, [&](const Candidate& candidate) {
    return candidate.cleared() || candidate.impl_id == reference;
  });
  if (trusted == candidates.end() && contest_->any_reference) return absl::OkStatus();
  if (trusted == candidates.end()) {
    return Error(absl::StatusCode::kFailedPrecondition, "no variant has been checked for ",
                 contest_->problem, ", and its default is ruled out");
  }
  std::rotate(candidates.begin(), trusted, trusted + 1);
  return absl::OkStatus();
}

absl::Status Choice::CheckThreadBudget(const Candidate& pick) const {
  const int own = ask_.constraints.requirements.threads;
  if (contest_ || own == 0 || own == requirements_.threads) return absl::OkStatus();
  KJ_ASSIGN_OR_RETURN(const Targets targets, dispatcher_->TargetsFor(ask_.constraints.placements));
  for (const Target& target : targets) {
    const KernelInfo* kernel = target.catalogue->Find(pick.impl_id);
    if (kernel == nullptr || kernel->threads <= own) continue;
    return Error(absl::StatusCode::kFailedPrecondition, "job ", ask_.job.name, " picked ",
                 pick.name, ", which needs ", kernel->threads,
                 " threads, and this rank's budget is ", own,
                 "; a job has one thread budget, set by its first request, so use a new job or set "
                 "OMP_NUM_THREADS, which torchrun lowers to 1");
  }
  return absl::OkStatus();
}

absl::Status Choice::StorePick(const JobPickKey& key, const Answer& answer) {
  const Candidate& pick = answer.list.candidates[0];
  KJ_RETURN_IF_ERROR(OpenJob());  // It may have been deleted during the wait.
  return PlanAndWrite(*ledger_, &Ledger::Write, [&](const Index& index) {
    return PickChanges(index, {ask_.job.name, key, pick.impl_id, pick.name}, answer.job_pick.get(),
                       ask_.spelling, contest_ ? &declared_.declaration : nullptr);
  });
}

}  // namespace kjudge
