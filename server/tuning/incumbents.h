#pragma once

#include <vector>

#include "server/dispatch/dispatcher.h"

namespace kjudge {

// Notes the winner of a ranking for one device, which is about to be timed again.
inline void AddIncumbent(const Answer& before, std::vector<Change>& changes) {
  const std::vector<Candidate>& candidates = before.list.candidates;
  if (candidates.empty() || candidates[0].evidence != Evidence::kMeasured) return;
  changes.push_back({Incumbent{before.targets[0].catalogue->class_name(), before.problem_key,
                               candidates[0].impl_id}});
}

}  // namespace kjudge
