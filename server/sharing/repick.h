#pragma once

#include <string>
#include <vector>

#include "server/dispatch/dispatcher.h"

namespace kjudge {

// An operator's wish for another kernel in one job. Ranks take it up at a point that they agree on.

// What is to follow the job's pick in that place, or be it if there is none yet. Null for nothing.
const std::string* WantedKernel(const Index& index, const std::string& job, const JobPickKey& key);

struct RepickOrder {
  std::string job;
  CheckedProblem problem;
  std::string kernel;  // Empty for the one that the ranking now puts first.
};

// Waits for the store. Returns the job's latest picks for the problem.
absl::StatusOr<std::vector<JobPick>> StoreRepick(const RepickOrder& order,
                                                 const Dispatcher& dispatcher, Ledger& ledger);

}  // namespace kjudge
