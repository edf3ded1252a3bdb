#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "client/cli/output.h"
#include "client/client.h"

namespace kjudge {

// Tells an operator of the jobs that a pin or a new timing does not move.

struct KeptByJob {
  std::string job;
  uint64_t epoch = 0;
  std::string problem;
  std::string name;
};
using KeptPicks = std::vector<KeptByJob>;
using KeptPicksByProblem = std::map<std::string, KeptPicks>;  // By ProblemKey.

absl::StatusOr<KeptPicksByProblem> ReadKeptPicks(const Client& client,
                                                 std::span<const CheckedProblem> problems);

// Each comes with the command that replaces it by `wanted`, or if that is empty by the winner.
Json KeptPicksJson(const KeptPicks& picks, const std::string& wanted);
void PrintKeptPicks(const Output& out, const KeptPicks& picks, const std::string& wanted);

}  // namespace kjudge
