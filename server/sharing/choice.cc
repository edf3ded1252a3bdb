#include "server/sharing/choice.h"

#include <algorithm>
#include <ctime>

#include "kernels/base/status.h"
#include "kernels/core/spelling.h"
#include "server/dispatch/declared_targets.h"
#include "server/sharing/graph_variant.h"
#include "server/sharing/job_rules.h"
#include "server/sharing/repick.h"

namespace kjudge {
namespace {

using Planned = absl::StatusOr<std::vector<Change>>;

bool IsNothing(const Planned& changes) { return changes.ok() && changes->empty(); }

absl::Status WriteIfAny(Ledger& ledger, Planned changes) {
  return !changes.ok() || changes->empty() ? changes.status() : ledger.Write(*std::move(changes));
}

bool PutFirst(std::vector<Candidate>& candidates, const std::string& name) {
  const auto named = std::ranges::find(candidates, name, &Candidate::name);
  if (named != candidates.end()) std::rotate(candidates.begin(), named, named + 1);
  return !candidates.empty() && candidates[0].name == name;
}

bool HasJobsPickFirst(const Answer& answer) {
  return answer.job_pick != nullptr && answer.job_pick->kernel == answer.list.candidates[0].impl_id;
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
  Contest contest{ProblemKey(ask_.problem),
                  declared_.catalogue,
                  ask_.any_reference || declared_.declaration.source == kImportSource,
                  ask_.context.value_or(0),
                  ask_.least_confidence,
                  ask_.search};
  if (!ask_.excluded.empty()) {
    KJ_ASSIGN_OR_RETURN(Catalogue part, CatalogueOf(declared_.declaration, ask_.excluded));
    contest.catalogue = std::make_shared<const Catalogue>(std::move(part));
  }
  for (const KernelInfo& variant : contest.catalogue->kernels())
    contest.by_name.emplace(variant.name, &variant);
  contest_ = std::move(contest);
  return absl::OkStatus();
}

absl::StatusOr<Choice::Standing> Choice::Consider() const {
  if (contest_) {
    KJ_RETURN_IF_ERROR(CheckJobVariants(ledger_->Read().index, ask_.job, declared_.declaration));
  }
  Purpose purpose = ForPick{};
  if (contest_) purpose = ForOwnVariants{contest_->catalogue, ask_.context};
  // Read before the ranking, which then has the pick of any episode that is stored.
  const JobEpisode* news = NewEpisode(ledger_->Read().index);
  const bool ranks_have_moved = news != nullptr && news->kind != JobEpisode::Kind::kGuessed;
  Standing standing;
  KJ_ASSIGN_OR_RETURN(standing.answer, dispatcher_->Rank(ask_.problem, ask_.constraints, ask_.job,
                                                         Detail::kAll, purpose));
  Answer& answer = standing.answer;
  if (answer.job_pick != nullptr) {
    KJ_ASSIGN_OR_RETURN(standing.decided, PickStands(*answer.job_pick, answer.list));
  }
  if (answer.list.candidates.empty()) return absl::NotFoundError(answer.list.no_kernel);
  if (ranks_have_moved || answer.job_pick == nullptr)
    standing.decided |= PutFirst(answer.list.candidates, ask_.agreed);
  if (!standing.decided) KeepGraphsVariant(answer);
  FollowRepick(standing);
  return standing;
}

std::optional<ImplId> Choice::JobsPickAt(const std::optional<JobPickKey>& key) const {
  const Ledger::View view = ledger_->Read();
  const JobEntry* job = view.index.sharing().FindJob(ask_.job.name);
  if (job == nullptr || !key) return std::nullopt;
  const auto pick = job->picks.find(*key);
  return pick == job->picks.end() ? std::nullopt : std::optional(pick->second.kernel);
}

void Choice::KeepGraphsVariant(Answer& answer) const {
  if (!contest_ || ask_.in_graph.empty()) return;
  if (ledger_->Read().index.standings().pins.contains(answer.problem_key)) return;
  if (IsWorthKeepingInGraph(answer.list, ask_.in_graph, contest_->catalogue->kernels()[0].id))
    PutFirst(answer.list.candidates, ask_.in_graph);
}

void Choice::FollowRepick(Standing& standing) const {
  if (!standing.answer.job_key) return;
  const Ledger::View view = ledger_->Read();
  const std::string* wanted = WantedKernel(view.index, ask_.job.name, *standing.answer.job_key);
  if (wanted == nullptr) return;
  std::vector<Candidate>& candidates = standing.answer.list.candidates;
  if (!standing.decided) {
    PutFirst(candidates, *wanted);
    return;
  }
  const auto named = std::ranges::find(candidates, *wanted, &Candidate::name);
  if (named != candidates.begin() && named != candidates.end()) standing.replacement = *named;
}

bool Choice::IsEnrolled() const {
  if (IsOnlooker()) return true;
  const Ledger::View view = ledger_->Read();
  const JobEntry* entry = view.index.sharing().FindJob(ask_.job.name);
  const bool has_job =
      entry == nullptr ? ask_.job.name.empty() : entry->job.threads == requirements_.threads;
  return has_job && (!contest_ || IsNothing(DeclarationChanges(view.index, declared_)));
}

absl::Status Choice::Enrol() {
  if (IsOnlooker()) return absl::OkStatus();
  KJ_RETURN_IF_ERROR(RetryConflicts([this] { return OpenJob(); }));
  Planned changes;
  {
    const Ledger::View view = ledger_->Read();
    // Another rank may have opened the job first, with another budget.
    const JobEntry* entry = view.index.sharing().FindJob(ask_.job.name);
    if (entry != nullptr && entry->job.threads != requirements_.threads) {
      requirements_.threads = entry->job.threads;
      if (contest_) KJ_RETURN_IF_ERROR(Declare(view.index));
    }
    if (!contest_) return absl::OkStatus();
    changes = DeclarationChanges(view.index, declared_);
  }
  const absl::Status stored = !changes.ok() || changes->empty()
                                  ? changes.status()
                                  : ledger_->WriteOrHold(*std::move(changes));
  return absl::IsInvalidArgument(stored) ? stored : absl::OkStatus();
}

absl::Status Choice::OpenJob() const {
  if (ask_.job.name.empty()) return absl::OkStatus();
  Planned changes = OpenJobChanges(ledger_->Read().index, ask_.job.name, requirements_.threads,
                                   std::time(nullptr));
  return WriteIfAny(*ledger_, std::move(changes));
}

absl::Status Choice::Settle(Standing& standing) const {
  if (contest_ && !dispatcher_->IsCurrent(standing.answer)) {
    KJ_ASSIGN_OR_RETURN(standing, Consider());  // With what the last lease found.
  }
  return standing.decided ? absl::OkStatus() : PutTrustedFirst(standing.answer.list.candidates);
}

bool Choice::HasPickToStore(const Standing& settled) const {
  return !IsNothing(ChangesToStore(settled));
}

absl::Status Choice::StorePick(Standing& settled) const {
  KJ_RETURN_IF_ERROR(RetryConflicts([&]() -> absl::Status {
    KJ_RETURN_IF_ERROR(Settle(settled));
    const absl::Status stored = Store(settled);
    if (absl::IsAborted(stored)) {
      KJ_ASSIGN_OR_RETURN(settled, Consider());
    }
    // For a pick that stands there is at most a new spelling to store.
    const bool can_wait = HasJobsPickFirst(settled.answer) && !ask_.episode;
    return can_wait && !absl::IsAborted(stored) ? absl::OkStatus() : stored;
  }));
  settled.made_jobs_pick = settled.answer.job_pick == nullptr && BindsJob(settled);
  return absl::OkStatus();
}

absl::StatusOr<Chosen> Choice::AnswerFrom(Standing settled) const {
  Answer& answer = settled.answer;
  const bool made_jobs_pick = settled.made_jobs_pick;
  if (BindsJob(settled)) KJ_RETURN_IF_ERROR(CheckThreadBudget(answer.list.candidates[0]));
  if (answer.job_key && !dispatcher_->IsCurrent(answer)) {
    // So that the pick's own write does not outdate the answer. If a ban has come meanwhile, the
    // old revision is kept, and the caller asks again.
    KJ_ASSIGN_OR_RETURN(Standing stored, Consider());
    if (stored.decided) settled = std::move(stored);
  }
  const bool is_jobs_pick = HasJobsPickFirst(answer);
  const std::optional<Candidate>& next = settled.replacement;
  return Chosen{std::move(answer), is_jobs_pick, next && next->cleared() ? next->name : "",
                made_jobs_pick};
}

void Choice::Shorten(RankedList& list) const {
  constexpr size_t kCandidatesSent = 8;
  std::vector<Candidate>& candidates = list.candidates;
  if (contest_ && candidates.size() > kCandidatesSent) {
    // Ranks that use the default for now must know whether it is ruled out.
    const auto last = candidates.begin() + kCandidatesSent - 1;
    const auto usual = std::ranges::find(last, candidates.end(),
                                         contest_->catalogue->kernels()[0].id, &Candidate::impl_id);
    if (usual != candidates.end()) std::iter_swap(last, usual);
  }
  candidates.resize(std::min(candidates.size(), kCandidatesSent));
  list.rejected.resize(std::min(list.rejected.size(), kCandidatesSent));
}

bool Choice::BindsJob(const Standing& standing) const {
  const Candidate& pick = standing.answer.list.candidates[0];
  // One who cannot tune must not fix an untuned variant on ranks that can.
  const bool premature =
      (IsOnlooker() || ask_.handed_on) && !pick.cleared() && !IsImported(pick.impl_id);
  return standing.answer.job_key && (standing.decided || !(premature || ask_.provisional));
}

const JobEpisode* Choice::NewEpisode(const Index& index) const {
  const bool is_new = ask_.episode && index.table<JobEpisode>().Find(*ask_.episode) == nullptr;
  return is_new ? &*ask_.episode : nullptr;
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

Planned Choice::ChangesToStore(const Standing& settled) const {
  const Answer& answer = settled.answer;
  const Candidate& pick = answer.list.candidates[0];
  const Ledger::View view = ledger_->Read();
  std::vector<Change> changes;
  if (BindsJob(settled)) {
    KJ_ASSIGN_OR_RETURN(changes, PickChanges(view.index,
                                             {ask_.job.name, answer.job_key.value_or(JobPickKey{}),
                                              pick.impl_id, pick.name},
                                             answer.job_pick.get(), ask_.spelling,
                                             contest_ ? &declared_.declaration : nullptr));
  }
  if (const JobEpisode* episode = NewEpisode(view.index))
    KJ_RETURN_IF_ERROR(AddEpisodeChanges(view.index, *episode, changes));
  return changes;
}

absl::Status Choice::Store(const Standing& settled) const {
  if (IsNothing(ChangesToStore(settled))) return absl::OkStatus();
  KJ_RETURN_IF_ERROR(OpenJob());  // It may have been deleted during the wait.
  return WriteIfAny(*ledger_, ChangesToStore(settled));
}

}  // namespace kjudge
