#include "server/sharing/repick.h"

#include <algorithm>
#include <limits>
#include <map>
#include <ranges>

#include "kernels/base/status.h"
#include "kernels/base/text.h"
#include "server/sharing/job_rules.h"

namespace kjudge {
namespace {

// One for each kind of hardware and set of requirements.
std::vector<JobPick> LatestPicksOf(const JobEntry& entry, const std::string& problem) {
  std::map<std::pair<std::string, std::string>, JobPick> latest;
  for (const auto& [key, pick] : entry.picks) {
    if (key.problem == problem) latest[{key.hardware, key.requirements}] = pick;
  }
  const auto picks = std::views::values(latest);
  return {picks.begin(), picks.end()};
}

absl::StatusOr<std::string> KernelToRepick(const RepickOrder& order, const RankedList& list) {
  if (list.candidates.empty()) return absl::NotFoundError(list.no_kernel);
  if (order.kernel.empty()) return list.candidates[0].name;
  std::vector<std::string> names;
  names.reserve(list.candidates.size());
  for (const Candidate& candidate : list.candidates) names.push_back(candidate.name);
  if (std::ranges::count(names, order.kernel) > 0) return order.kernel;
  const auto rejected = std::ranges::find(list.rejected, order.kernel, &Rejection::name);
  if (rejected != list.rejected.end()) {
    return Error(absl::StatusCode::kFailedPrecondition, order.kernel,
                 " is ruled out for this problem: ", rejected->reason);
  }
  return Error(absl::StatusCode::kNotFound, "there is no kernel ", Quoted(order.kernel), " for ",
               list.problem, Suggestion(order.kernel, names));
}

}  // namespace

const std::string* WantedKernel(const Index& index, const std::string& job, const JobPickKey& key) {
  const JobRepick* repick = index.table<JobRepick>().Find({job, key});
  return repick != nullptr && key.epoch >= repick->key.epoch ? &repick->name : nullptr;
}

absl::StatusOr<std::vector<JobPick>> StoreRepick(const RepickOrder& order,
                                                 const Dispatcher& dispatcher, Ledger& ledger) {
  KJ_RETURN_IF_ERROR(ledger.Write({}));  // So that a pick just made elsewhere is found.
  const JobEpoch without_picks{order.job, std::numeric_limits<uint64_t>::max()};
  KJ_ASSIGN_OR_RETURN(const Answer fresh,
                      dispatcher.Rank(order.problem, {}, without_picks, Detail::kAll));
  std::vector<JobPick> picks;
  KJ_RETURN_IF_ERROR(RetryConflicts([&]() -> absl::Status {
    std::vector<Change> changes;
    {
      const Ledger::View view = ledger.Read();
      KJ_ASSIGN_OR_RETURN(const JobEntry* entry, FindJob(view.index, order.job));
      picks = LatestPicksOf(*entry, fresh.problem_key);
      changes.push_back(JobUseChange(*entry, entry->job.used_unix_seconds));
    }
    if (picks.empty()) {
      return Error(absl::StatusCode::kNotFound, "job ", order.job, " has no pick for ",
                   fresh.problem_key, "; `kjudge job show` lists its problems");
    }
    KJ_ASSIGN_OR_RETURN(const std::string name, KernelToRepick(order, fresh.list));
    for (const JobPick& pick : picks) {
      const bool was_ranked = fresh.job_key && pick.key.hardware == fresh.job_key->hardware &&
                              pick.key.requirements.empty();
      if (order.kernel.empty() && !was_ranked) {
        return Invalid("job ", order.job, " has picks for other hardware or requirements, so name ",
                       "the kernel to put in their place");
      }
      changes.push_back({JobRepick{order.job, pick.key, name}});
    }
    return ledger.Write(std::move(changes));
  }));
  return picks;
}

}  // namespace kjudge
