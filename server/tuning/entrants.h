#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "server/dispatch/dispatcher.h"

namespace kjudge {

// The kernels that a tuning run has to time.
struct Entrants {
  std::deque<KernelInfo> infos;
  std::vector<const KernelInfo*> field;  // Likeliest first.
  const KernelInfo* anchor = nullptr;  // In the field, though measured: it ties the runs together.
  std::vector<Change> incumbent;       // To store with the results, if the winner is timed again.
  bool wants_retake = false;           // A contended timing was left for a quieter moment.
};

// Chooses those for one problem on one device. For a task on the device's queue.
class EntrantChooser {
 public:
  EntrantChooser(const Dispatcher& dispatcher, const Ledger& ledger, ManagedDevice& device,
                 const CheckedProblem& problem);

  // What has no clean measurement, or with `force` all, and what those kernels find.
  absl::Status Choose(const Requirements& requirements, bool force, bool may_retake,
                      Entrants& entrants) const;

  // Nothing unless this host's timing is a contended one.
  std::optional<int> RetakesSoFar(const ImplId& kernel) const;

 private:
  absl::Status AddFound(const RankedList& list, bool force, Entrants& entrants) const;

  const Dispatcher& dispatcher_;
  const Ledger& ledger_;
  ManagedDevice& device_;
  const CheckedProblem& problem_;
  std::shared_ptr<const Catalogue> catalogue_;
  std::string key_;
};

// Notes the winner of a ranking for one device, which is about to be timed again.
inline void AddIncumbent(const Answer& before, std::vector<Change>& changes) {
  const std::vector<Candidate>& candidates = before.list.candidates;
  if (candidates.empty() || candidates[0].evidence != Evidence::kMeasured) return;
  changes.push_back({Incumbent{before.targets[0].catalogue->class_name(), before.problem_key,
                               candidates[0].impl_id}});
}

}  // namespace kjudge
