#include "server/sharing/kept_picks.h"

#include <ranges>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "kernels/core/spelling.h"
#include "server/sharing/job_rules.h"

namespace kjudge {
namespace {

std::set<KeptPick> KeptBy(const JobEntry& entry, const absl::flat_hash_set<std::string>& problems,
                          const Standings& standings, const std::string& host) {
  absl::flat_hash_map<absl::string_view, uint64_t> last_epochs;
  std::set<KeptPick> kept;
  for (const auto& [key, pick] : std::views::reverse(entry.picks)) {
    if (problems.contains(key.problem) &&
        last_epochs.try_emplace(key.problem, key.epoch).first->second == key.epoch &&
        WhyRuledOut(pick, standings, host).empty())
      kept.insert({pick.job, key.epoch, key.problem, pick.name});
  }
  return kept;
}

}  // namespace

std::vector<KeptPick> ListKeptPicks(const Ledger& ledger, std::span<const CheckedProblem> problems,
                                    const std::string& host) {
  absl::flat_hash_set<std::string> keys;
  for (const CheckedProblem& problem : problems) keys.insert(ProblemKey(problem));
  std::vector<KeptPick> kept;
  // The lock is taken for one job at a time.
  for (std::string last_job;;) {
    const Ledger::View view = ledger.Read();
    const auto& jobs = view.index.sharing().jobs();
    const auto next = jobs.upper_bound(last_job);
    if (next == jobs.end()) return kept;
    last_job = next->first;
    const std::set<KeptPick> of_job = KeptBy(next->second, keys, view.index.standings(), host);
    kept.insert(kept.end(), of_job.begin(), of_job.end());
  }
}

}  // namespace kjudge
