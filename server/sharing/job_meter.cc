#include "server/sharing/job_meter.h"

#include <algorithm>
#include <utility>

#include "kernels/base/checked_math.h"
#include "kernels/base/hash.h"
#include "server/sharing/job_rules.h"

namespace kjudge {
namespace {

constexpr std::chrono::seconds kTallyWritePeriod{10};

void AddRefusal(JobTally::Refusal refusal, JobTally& tally) {
  const auto op_of = [](absl::string_view problem) { return problem.substr(0, problem.find(' ')); };
  const auto repeats = [&](const JobTally::Refusal& other) {
    return other.name == refusal.name && op_of(other.problem) == op_of(refusal.problem);
  };
  if (tally.refusals.size() < JobMeter::kMostRefusals &&
      std::ranges::none_of(tally.refusals, repeats))
    tally.refusals.push_back(std::move(refusal));
}

void AddTally(const JobTally& part, JobTally& total) {
  for (const auto field :
       {&JobTally::tuned, &JobTally::predicted, &JobTally::reused, &JobTally::untuned,
        &JobTally::refused, &JobTally::tuning_ns, &JobTally::waiting_ns, &JobTally::tuning_saved_ns,
        &JobTally::kernel_saved_ns})
    total.*field = SaturatingAdd(total.*field, part.*field);
  for (const JobTally::Refusal& refusal : part.refusals) AddRefusal(refusal, total);
}

int64_t& CountFor(const Candidate& pick, bool tuned_in_job, JobTally& tally) {
  if (pick.evidence == Evidence::kMeasured) return tuned_in_job ? tally.tuned : tally.reused;
  if (pick.evidence == Evidence::kPredicted) return tally.predicted;
  return IsImported(pick.impl_id) ? tally.reused : tally.untuned;
}

// 0 unless both have times.
int64_t LeadOverDefault(const Contest& contest, const RankedList& list) {
  const auto usual =
      std::ranges::find(list.candidates, contest.catalogue->kernels()[0].id, &Candidate::impl_id);
  const Candidate& pick = list.candidates[0];
  const bool has_times = usual != list.candidates.end() &&
                         std::min(usual->evidence, pick.evidence) >= Evidence::kPredicted;
  return has_times ? std::max<int64_t>(usual->kernel_ns - pick.kernel_ns, 0) : 0;
}

JobTally TallyOfAsk(const Choice& choice, const Chosen* chosen, const Effort& effort,
                    const Index& index) {
  const Ask& ask = choice.ask();
  JobTally tally;
  if (ask.within_lease == 0) {  // Otherwise the outer lease has its time.
    tally.tuning_ns = effort.tuning.count();
    tally.waiting_ns = effort.waiting.count();
  }
  if (chosen == nullptr) return tally;
  const Contest* contest = choice.contest();
  const TuningCost* cost =
      contest == nullptr
          ? nullptr
          : index.table<TuningCost>().Find({contest->catalogue->class_name(), contest->problem});
  const Candidate& pick = chosen->list.candidates[0];
  if (cost != nullptr && ask.declaration && !ask.is_repeat && !effort.timed && pick.cleared())
    tally.tuning_saved_ns = cost->nanoseconds;
  if (!chosen->made_jobs_pick) return tally;
  const bool tuned_by_a_rank = cost != nullptr && cost->last_job == ask.job.name;
  ++CountFor(pick, effort.timed || tuned_by_a_rank, tally);
  if (contest == nullptr) return tally;  // Most built-in kernels are only for other shapes.
  tally.refused = std::ssize(chosen->list.rejected);
  for (const Rejection& rejection : chosen->list.rejected)
    AddRefusal({contest->problem, rejection.name, rejection.reason}, tally);
  return tally;
}

}  // namespace

void Effort::TurnTo(Activity next, TaskLoop::Clock::time_point now) {
  if (activity == Activity::kWaiting) waiting += now - since;
  if (activity == Activity::kTuning) tuning += now - since;
  activity = next;
  since = now;
}

JobMeter::JobMeter(Ledger& ledger)
    : ledger_(ledger),
      counter_(RandomId()),
      next_write_(TaskLoop::Clock::now() + kTallyWritePeriod),
      loop_([this] { return OnTimer(); }) {}

JobMeter::Account& JobMeter::AccountOf(const Job& job) {
  Account& account = accounts_[job.name];
  if (account.tally.job.empty() ||
      account.tally.job_created_unix_seconds != job.created_unix_seconds)
    account = {.tally = {job.name, counter_, job.created_unix_seconds}};
  return account;
}

void JobMeter::CountAsk(const Choice& choice, const Chosen* chosen, const Effort& effort) {
  if (choice.ask().job.name.empty()) return;
  const Ledger::View view = ledger_.Read();
  const JobEntry* entry = view.index.sharing().FindJob(choice.ask().job.name);
  if (entry == nullptr) return;
  JobTally tally = TallyOfAsk(choice, chosen, effort, view.index);
  if (chosen != nullptr && choice.ask().declaration)
    tally.kernel_saved_ns = LeadOverDefault(*choice.contest(), chosen->list);
  const std::lock_guard lock(mutex_);
  Account& account = AccountOf(entry->job);
  AddTally(tally, account.tally);
  account.has_news |= tally.tuning_ns > 0 || tally.waiting_ns > 0 || tally.tuning_saved_ns > 0 ||
                      (chosen != nullptr && chosen->made_jobs_pick);
  if (chosen != nullptr && chosen->is_jobs_pick && tally.kernel_saved_ns > 0) {
    account.leads[{chosen->problem_key, chosen->list.candidates[0].impl_id.kernel_revision_hash}] =
        tally.kernel_saved_ns;
  }
}

void JobMeter::CountCalls(const std::string& job, const std::string& problem, const ImplId& kernel,
                          int64_t calls) {
  const std::lock_guard lock(mutex_);
  const auto found = accounts_.find(job);
  if (found == accounts_.end()) return;
  Account& account = found->second;
  const auto lead = account.leads.find(std::pair(problem, kernel.kernel_revision_hash));
  if (lead == account.leads.end()) return;
  int64_t& saved = account.tally.kernel_saved_ns;
  saved = SaturatingAdd(saved, SaturatingMultiply(lead->second, calls));
}

void JobMeter::Forget(const std::string& job) {
  const std::lock_guard lock(mutex_);
  accounts_.erase(job);
}

JobTally JobMeter::TotalOf(const Job& job, const Index& index) const {
  JobTally total{job.name};
  const auto add = [&](const JobTally& part) {
    if (part.job_created_unix_seconds == job.created_unix_seconds) AddTally(part, total);
  };
  for (const JobTally& stored : FactsOfJob<JobTally>(index, job.name)) {
    if (stored.counter != counter_) add(stored);
  }
  const std::lock_guard lock(mutex_);
  if (const auto own = accounts_.find(job.name); own != accounts_.end()) add(own->second.tally);
  return total;
}

TaskLoop::Clock::time_point JobMeter::OnTimer() {
  if (TaskLoop::Clock::now() < next_write_) return next_write_;
  Store(/*for_the_last_time=*/false).IgnoreError();  // The tallies are kept for the next time.
  return next_write_ = TaskLoop::Clock::now() + kTallyWritePeriod;
}

absl::Status JobMeter::Store(bool for_the_last_time) {
  const std::lock_guard one_at_a_time(store_mutex_);
  std::vector<std::string> jobs;
  std::vector<Change> changes;
  {
    const Ledger::View view = ledger_.Read();
    const std::lock_guard lock(mutex_);
    std::erase_if(accounts_, [&](const auto& account) {
      return view.index.sharing().FindJob(account.first) == nullptr;
    });
    for (auto& [job, account] : accounts_) {
      // Every daemon reads every write, and this one figure grows for as long as a job runs.
      const int64_t grown = account.tally.kernel_saved_ns - account.stored_kernel_saved_ns;
      const int64_t negligible = for_the_last_time ? 0 : account.stored_kernel_saved_ns / 10;
      if (!std::exchange(account.has_news, false) && grown <= negligible) continue;
      account.stored_kernel_saved_ns = account.tally.kernel_saved_ns;
      jobs.push_back(job);
      changes.push_back({account.tally});
    }
  }
  if (changes.empty()) return absl::OkStatus();
  absl::Status stored = for_the_last_time ? ledger_.WriteOrHoldInOutage(std::move(changes))
                                          : ledger_.Write(std::move(changes));
  const std::lock_guard lock(mutex_);
  for (const std::string& job : jobs) {
    if (const auto account = accounts_.find(job); account != accounts_.end())
      account->second.has_news |= !stored.ok();
  }
  return stored;
}

}  // namespace kjudge
