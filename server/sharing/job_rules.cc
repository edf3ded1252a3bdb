#include "server/sharing/job_rules.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "kernels/base/limits.h"
#include "kernels/base/status.h"
#include "kernels/base/text.h"
#include "kernels/core/ops/external.h"

namespace kjudge {
namespace {

constexpr absl::string_view kStartAfresh =
    "; give every rank the same code, or use a new epoch or job";

// "@cuda:3" differs between ranks that mean one problem.
std::string WithoutResidency(const std::string& line) {
  std::vector<absl::string_view> words = absl::StrSplit(line, ' ');
  for (absl::string_view& word : words) {
    if (word.find(':') < word.find('=')) word = word.substr(0, word.find('@'));
  }
  return absl::StrJoin(words, " ");
}

void AddSpelling(const std::string& line, JobPick& pick) {
  constexpr size_t kMostSpellings = 8;
  if (line.empty() || pick.spellings.size() >= kMostSpellings) return;
  std::string spelling = WithoutResidency(line);
  if (spelling != pick.key.problem && std::ranges::count(pick.spellings, spelling) == 0) {
    pick.spellings.push_back(std::move(spelling));
  }
}

}  // namespace

absl::StatusOr<const JobEntry*> FindJob(const Index& index, const std::string& name) {
  KJ_RETURN_IF_ERROR(CheckName("the job's name", name));
  if (const JobEntry* entry = index.sharing().FindJob(name)) return entry;
  std::vector<std::string> known;
  for (const auto& [other, entry] : index.sharing().jobs()) known.push_back(other);
  return Error(absl::StatusCode::kNotFound, "there is no job ", Quoted(name),
               Suggestion(name, known));
}

absl::StatusOr<std::vector<Change>> OpenJobChanges(const Index& index, const std::string& name,
                                                   int threads, int64_t unix_seconds) {
  if (index.sharing().FindJob(name) != nullptr) return std::vector<Change>{};
  if (index.sharing().jobs().size() >= kMaxJobs) {
    return Error(absl::StatusCode::kResourceExhausted, "the store is at its limit of ", kMaxJobs,
                 " jobs; delete finished ones");
  }
  return std::vector<Change>{
      {.fact = Job{name, threads, unix_seconds, unix_seconds}, .expected_revision = 0}};
}

absl::Status CheckJobVariants(const Index& index, const JobEpoch& job, const Declaration& ours) {
  const JobEntry* entry = index.sharing().FindJob(job.name);
  if (entry == nullptr) return absl::OkStatus();
  const auto stored = entry->ops.find({job.epoch, ours.op});
  if (stored == entry->ops.end()) return absl::OkStatus();
  const std::string difference = DescribeDifference(stored->second.variants, ours.variants);
  if (difference.empty()) return absl::OkStatus();
  return Error(absl::StatusCode::kFailedPrecondition, "job ", job.name,
               " was picked with other revisions of ", ours.op, ": here ", difference,
               kStartAfresh);
}

absl::StatusOr<bool> PickStands(const JobPick& stored, const RankedList& list) {
  if (!list.candidates.empty() && list.candidates[0].impl_id == stored.kernel) return true;
  if (std::ranges::count(list.rejected, stored.kernel, &Rejection::impl_id) > 0) return false;
  return Error(absl::StatusCode::kFailedPrecondition, "job ", stored.job, " picked ", stored.name,
               " with revision ", FormatRevision(stored.kernel.kernel_revision_hash), " for ",
               stored.key.problem, ", and this rank does not offer that revision", kStartAfresh);
}

absl::StatusOr<std::vector<Change>> PickChanges(const Index& index, JobPick pick,
                                                const JobPick* seen, const std::string& spelling,
                                                const Declaration* declaration) {
  const JobEntry* entry = index.sharing().FindJob(pick.job);
  if (entry == nullptr) return absl::AbortedError("the job was deleted meanwhile");
  const auto stored = entry->picks.find(pick.key);
  const bool is_new = stored == entry->picks.end();
  if (!is_new && (seen == nullptr || seen->kernel != stored->second.kernel))
    return absl::AbortedError("the job's pick changed meanwhile");
  if (declaration != nullptr)
    KJ_RETURN_IF_ERROR(CheckJobVariants(index, {pick.job, pick.key.epoch}, *declaration));
  if (is_new && index.sharing().job_pick_count() >= kMaxJobPicks) {
    return Error(absl::StatusCode::kResourceExhausted, "the store is at its limit of ",
                 kMaxJobPicks, " job picks; delete finished jobs");
  }
  if (!is_new) pick.spellings = stored->second.spellings;
  AddSpelling(spelling, pick);
  std::vector<Change> changes;
  if (declaration != nullptr && !entry->ops.contains({pick.key.epoch, declaration->op})) {
    changes.push_back(
        {JobVariants{pick.job, pick.key.epoch, declaration->op, declaration->variants}});
  }
  if (is_new || pick != stored->second) changes.push_back({std::move(pick)});
  if (!changes.empty()) changes.push_back(JobUseChange(*entry, entry->job.used_unix_seconds));
  return changes;
}

Change JobUseChange(const JobEntry& entry, int64_t unix_seconds) {
  Job job = entry.job;
  job.used_unix_seconds = unix_seconds;
  return {.fact = std::move(job), .expected_revision = entry.revision};
}

absl::Status AddEpisodeChanges(const Index& index, JobEpisode episode,
                               std::vector<Change>& changes) {
  const JobEntry* entry = index.sharing().FindJob(episode.job);
  if (entry == nullptr) return absl::AbortedError("the job was deleted meanwhile");
  if (changes.empty()) changes.push_back(JobUseChange(*entry, entry->job.used_unix_seconds));
  changes.push_back({std::move(episode)});
  return absl::OkStatus();
}

std::vector<Change> DeleteJobChanges(const Index& index, const JobEntry& entry) {
  std::vector<Change> changes;
  changes.reserve(entry.picks.size() + entry.ops.size() + 1);
  for (const auto& [key, pick] : entry.picks) changes.push_back({pick, /*erase=*/true});
  for (const auto& [key, variants] : entry.ops) changes.push_back({variants, /*erase=*/true});
  for (const JobEpisode& episode : FactsOfJob<JobEpisode>(index, entry.job.name))
    changes.push_back({episode, /*erase=*/true});
  for (const JobRepick& repick : FactsOfJob<JobRepick>(index, entry.job.name))
    changes.push_back({repick, /*erase=*/true});
  for (const JobTally& tally : FactsOfJob<JobTally>(index, entry.job.name))
    changes.push_back({tally, /*erase=*/true});
  changes.push_back({entry.job, /*erase=*/true, entry.revision});
  return changes;
}

std::vector<const JobEntry*> JobsCrowdedOut(const Index& index, size_t most_jobs, size_t most_picks,
                                            int64_t unused_since) {
  constexpr std::array kMadeUpNames = {"launch-", "rank-", "ranks-", "slurm-"};
  size_t jobs = index.sharing().jobs().size();
  size_t picks = index.sharing().job_pick_count();
  std::vector<const JobEntry*> idle;
  for (const auto& [name, entry] : index.sharing().jobs()) {
    const auto starts_it = [&job = name](const char* prefix) { return job.starts_with(prefix); };
    if (entry.job.used_unix_seconds < unused_since && std::ranges::any_of(kMadeUpNames, starts_it))
      idle.push_back(&entry);
  }
  std::ranges::stable_sort(idle, {},
                           [](const JobEntry* entry) { return entry->job.used_unix_seconds; });
  size_t count = 0;
  for (; count < idle.size() && (jobs > most_jobs || picks > most_picks); ++count, --jobs)
    picks -= idle[count]->picks.size();
  idle.resize(count);
  return idle;
}

absl::Status RetryConflicts(absl::FunctionRef<absl::Status()> attempt) {
  constexpr int kMostAttempts = 1000;
  for (int i = 0; i < kMostAttempts; ++i) {
    if (absl::Status status = attempt(); !absl::IsAborted(status)) return status;
  }
  return Error(absl::StatusCode::kResourceExhausted, "other daemons changed the job first ",
               kMostAttempts, " times in a row; try again");
}

std::string WhyRuledOut(const JobPick& pick, const Standings& standings, const std::string& host) {
  if (standings.IsBanned(pick.kernel.op, pick.name)) return "banned by an operator";
  const std::string* quarantine =
      IsExternalOp(pick.kernel.op) ? nullptr : standings.QuarantineOf(pick.kernel, host);
  return quarantine == nullptr ? "" : "quarantined: " + *quarantine;
}

}  // namespace kjudge
