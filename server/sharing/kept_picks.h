#pragma once

#include <span>
#include <string>
#include <vector>

#include "judge_store/ledger.h"
#include "kernels/core/problem.h"

namespace kjudge {

// A job's pick, which neither a pin nor a new timing moves.
struct KeptPick {
  std::string job;
  uint64_t epoch = 0;
  std::string problem;  // A ProblemKey.
  std::string name;

  auto operator<=>(const KeptPick&) const = default;
};

// By job, each from the job's last epoch that has the problem. A pick that is ruled out on `host`
// is not kept.
std::vector<KeptPick> ListKeptPicks(const Ledger& ledger, std::span<const CheckedProblem> problems,
                                    const std::string& host);

}  // namespace kjudge
