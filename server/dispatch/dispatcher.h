#pragma once

#include <string>
#include <vector>

#include "judge_store/ledger.h"
#include "kernels/core/graph.h"
#include "kernels/core/graph_plan.h"
#include "kernels/core/ranked_list.h"
#include "kernels/core/structure_key.h"
#include "kernels/ranking/rank.h"
#include "server/dispatch/demand_queue.h"
#include "server/dispatch/placements.h"
#include "server/dispatch/usage_meter.h"

namespace kjudge {

struct Answer {
  RankedList list;
  uint64_t generation = 0;  // Of the index that it was made from.
  uint64_t watch_key = 0;
  uint64_t neighbours_key = 0;  // 0 unless other problems' measurements can change the pick.
  std::string problem_key;
  Targets targets;
  // In a job: where its pick belongs, and the one that is stored there.
  std::optional<JobPickKey> job_key;
  std::shared_ptr<const JobPick> job_pick;
};

struct RankOptions {
  Detail detail = Detail::kRetained;
  bool note_demand = false;
  int64_t calls = 1;  // That the demand stands for.
  bool retry_failures = false;
  const JobEpoch* job = nullptr;
  // The caller's variants of an external op. Without them, stored ones are ranked.
  std::shared_ptr<const Catalogue> declared;
  std::optional<uint64_t> context;  // As in RankInput.
  // The daemon is about to run the winner, so free memory and waiting runs count.
  bool to_run = false;
  const ManagedDevice* at_head_of = nullptr;  // The run has reached the head of this one's queue.
  absl::string_view output_device;            // Its output is in a buffer there.
};

// Stands for a problem in invalidations.
uint64_t WatchKey(const std::string& problem_key);

// Answers from memory: joins the devices and the index to the pure ranking. Thread-safe.
class Dispatcher {
 public:
  struct Parts {
    const Ledger& ledger;
    const Devices& devices;
    const StructureKeyProvider& structure_keys;
    DemandQueue* demands;  // Null when idle tuning is off.
    bool tune_idle_gpus;
    std::string host;
    int64_t max_memory_bytes;
    UsageMeter* meter;  // Null when telemetry is off.
  };

  explicit Dispatcher(Parts parts);

  // A problem without a kernel is an answer with `no_kernel`, not an error.
  absl::StatusOr<Answer> Rank(const CheckedProblem& problem, const Constraints& constraints,
                              const RankOptions& options) const;

  // As Rank with Detail::kExplained. The decision also says if a run would now go elsewhere.
  absl::StatusOr<Answer> Explain(const CheckedProblem& problem, const Constraints& constraints,
                                 const JobEpoch& job) const;

  // For telemetry: a pick was given, or a kernel was run.
  void CountPick(const Answer& answer, const Candidate& pick) const;
  void CountPick(const std::string& device_class, const std::string& problem_key,
                 const ImplId& kernel, int64_t calls) const;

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
  absl::StatusOr<GraphPlan> Plan(const Graph& graph, Fusion fusion, const Constraints& constraints,
                                 const JobEpoch& job) const;

  const Devices& devices() const { return parts_.devices; }
  const std::string& host() const { return parts_.host; }
  const std::vector<Placement>& job_placements() const { return job_placements_; }

 private:
  absl::StatusOr<Targets> Resolve(const CheckedProblem& problem, const Constraints& constraints,
                                  const RankOptions& options, const Index& index) const;
  Site SiteOf(const Target& target, const RankOptions& options) const;
  void NoteDemand(const Answer& answer, const Requirements& requirements, int64_t calls) const;

  Parts parts_;
  std::vector<Placement> job_placements_;
  std::vector<DeviceLink> links_;
};

}  // namespace kjudge
