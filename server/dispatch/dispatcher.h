#pragma once

#include <string>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "judge_store/ledger.h"
#include "kernels/core/graph.h"
#include "kernels/core/graph_plan.h"
#include "kernels/core/ranked_list.h"
#include "kernels/core/structure_key.h"
#include "kernels/ranking/rank.h"
#include "server/dispatch/placements.h"

namespace kjudge {

struct Answer {
  RankedList list;
  uint64_t generation = 0;  // Of the index that it was made from.
  uint64_t watch_key = 0;
  uint64_t neighbours_key = 0;  // 0 unless other problems' measurements can change the pick.
  std::string problem_key;
  Requirements requirements;  // The caller's, under its job's thread budget.
  Targets targets;
  // In a job: where its pick belongs, and the one that is stored there.
  std::optional<JobPickKey> job_key;
  std::shared_ptr<const JobPick> job_pick;
};

// What a ranking is for.
struct ForPick {};
// Kernels that failed on this problem alone are kept, for a tuning run that tries them again.
struct ForRetiming {};
// The caller's variants of an external op are ranked, in place of stored ones.
struct ForOwnVariants {
  std::shared_ptr<const Catalogue> catalogue;
  std::optional<uint64_t> context;  // As in RankInput.
};
// The daemon is about to run the winner.
struct ForRun {
  bool weighs_load = true;                    // Free memory and waiting runs count.
  const ManagedDevice* at_head_of = nullptr;  // The run has reached the head of this one's queue.
  absl::string_view output_device;            // Its output is in a buffer there.
};
// As ForPick, but it is no use of the problem, and so does not delay its eviction.
struct ForListing {};
using Purpose = std::variant<ForPick, ForRetiming, ForOwnVariants, ForRun, ForListing>;

// Stands for a problem in invalidations.
uint64_t WatchKey(const std::string& problem_key);

// Answers from memory: joins the devices and the index to the pure ranking. It changes nothing, so
// a caller that wants its question to count tells the DemandTracker. Thread-safe.
class Dispatcher {
 public:
  struct Parts {
    const Ledger& ledger;
    const Devices& devices;
    const StructureKeyProvider& structure_keys;
    std::string host;
    int64_t max_memory_bytes;
  };

  explicit Dispatcher(Parts parts);

  // A problem without a kernel is an answer with `no_kernel`, not an error.
  absl::StatusOr<Answer> Rank(const CheckedProblem& problem, const Constraints& constraints,
                              const JobEpoch& job = {}, Detail detail = Detail::kRetained,
                              const Purpose& purpose = ForPick{}) const;

  // As Rank with Detail::kExplained. The decision also says if a run would now go elsewhere.
  absl::StatusOr<Answer> Explain(const CheckedProblem& problem, const Constraints& constraints,
                                 const JobEpoch& job) const;

  // Nothing if the provider has none.
  std::optional<std::string> StructureKey(const CheckedProblem& problem,
                                          const DeviceClass& device_class) const;

  // Whether nothing has changed since the answer was made.
  bool IsCurrent(const Answer& answer) const {
    return parts_.ledger.Read().generation == answer.generation;
  }

  absl::StatusOr<Targets> TargetsFor(std::span<const Placement> placements) const;
  // The devices on which the daemon can do work for these placements.
  absl::StatusOr<std::vector<ManagedDevice*>> DevicesFor(
      std::span<const Placement> placements) const;

  bool Supports(absl::string_view op, const DTypes& dtypes) const;

  // Takes the index's lock for one problem at a time, so a large graph holds up no other call.
  // `on_ranked` sees each problem that is considered, whether or not the plan has it.
  absl::StatusOr<GraphPlan> Plan(const Graph& graph, Fusion fusion, const Constraints& constraints,
                                 const JobEpoch& job,
                                 absl::FunctionRef<void(const Answer&)> on_ranked) const;

  const Devices& devices() const { return parts_.devices; }
  const std::string& host() const { return parts_.host; }
  const std::vector<Placement>& job_placements() const { return job_placements_; }

 private:
  absl::StatusOr<Targets> Resolve(const CheckedProblem& problem, const Constraints& constraints,
                                  const JobEpoch& job, const Index& index) const;
  Site SiteOf(const Target& target, Detail detail, const ForRun& run) const;

  Parts parts_;
  std::vector<Placement> job_placements_;
  std::vector<DeviceLink> links_;
};

}  // namespace kjudge
