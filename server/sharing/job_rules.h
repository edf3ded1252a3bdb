#pragma once

#include <ranges>
#include <string>
#include <vector>

#include "judge_store/index.h"
#include "kernels/core/ranked_list.h"

namespace kjudge {

// The rules of jobs. These only read the index, and return what to store. Every change to a job
// writes its own record again, by compare-and-set, so it is ABORTED if another daemon came first.

// NOT_FOUND suggests a name.
absl::StatusOr<const JobEntry*> FindJob(const Index& index, const std::string& name);

// Creates the job with this thread budget, unless it exists.
absl::StatusOr<std::vector<Change>> OpenJobChanges(const Index& index, const std::string& name,
                                                   int threads, int64_t unix_seconds);

// Refuses a rank whose variants are not those with which the job's picks of this op were made.
absl::Status CheckJobVariants(const Index& index, const JobEpoch& job, const Declaration& ours);

// Whether a stored pick stands in a rank's list, made with Detail::kAll. If it was rejected, it
// has to be replaced. If the rank does not have it at all, the rank is refused.
absl::StatusOr<bool> PickStands(const JobPick& stored, const RankedList& list);

// Stores a pick, and with it the variants of an external op. `spelling` is the line that was sent.
// ABORTED unless the job's pick is still `seen`, which is null for none.
absl::StatusOr<std::vector<Change>> PickChanges(const Index& index, JobPick pick,
                                                const JobPick* seen, const std::string& spelling,
                                                const Declaration* declaration);

Change JobUseChange(const JobEntry& entry, int64_t unix_seconds);
// Adds an episode to those of PickChanges, after them, so that whoever sees it sees its pick too.
absl::Status AddEpisodeChanges(const Index& index, JobEpisode episode,
                               std::vector<Change>& changes);
std::vector<Change> DeleteJobChanges(const Index& index, const JobEntry& entry);

// Each launch makes a job, which would fill the store long before they expire. These are the
// launches' jobs, unused since `unused_since`, that must go to leave so many jobs and picks.
std::vector<const JobEntry*> JobsCrowdedOut(const Index& index, size_t most_jobs, size_t most_picks,
                                            int64_t unused_since);

// A job's records in one of the index's tables.
template <typename Fact>
auto FactsOfJob(const Index& index, const std::string& job) {
  return index.table<Fact>().From({job}) |
         std::views::take_while([&job](const Fact& fact) { return fact.job == job; });
}

// Repeats `attempt` while it is ABORTED. Each time, some other write has gone through.
absl::Status RetryConflicts(absl::FunctionRef<absl::Status()> attempt);

// Why a stored pick is about to be replaced; empty while it stands.
std::string WhyRuledOut(const JobPick& pick, const Standings& standings, const std::string& host);

}  // namespace kjudge
