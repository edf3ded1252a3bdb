#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "judge_store/ledger.h"
#include "server/dispatch/dispatcher.h"

namespace kjudge {

// What the store holds. An empty `op` or `device_class` means all. Each of these holds the index's
// lock only to copy from it, so writes wait briefly, and none counts as a use of a problem.

struct ListedOp {
  std::string name;
  std::set<std::string> device_classes;
  int64_t kernels = 0;
  int64_t problems = 0;
  int64_t measurements = 0;
  int64_t rules = 0;
};

// A problem that was timed, checked or imported on one class.
struct ListedProblem {
  std::string key;  // A ProblemKey.
  std::string device_class;
  int64_t measurements = 0;
};

struct ListedPick {
  std::optional<Candidate> winner;
  std::string no_kernel;
  std::string pin;
};

// By name.
std::vector<ListedOp> ListOps(const Ledger& ledger, const std::string& device_class);

// By key, and then class. NOT_FOUND for an external op that the store has never heard of.
absl::StatusOr<std::vector<ListedProblem>> ListProblems(const Ledger& ledger, const std::string& op,
                                                        const std::string& device_class);

ListedPick PickOf(const ListedProblem& problem, const Requirements& requirements,
                  const Ledger& ledger, const Dispatcher& dispatcher);

}  // namespace kjudge
