#pragma once

#include <optional>
#include <string>
#include <vector>

#include "judge_store/facts.h"
#include "proto/convert.h"

namespace kjudge {

// Turns what the Judge found, in a worker or in a client, into changes to the store.

struct Witness {
  std::string device_class;
  std::string host;
};

// Records a pass of the edge shapes, or quarantines the kernel.
Change CheckChange(const Witness& witness, const ImplId& kernel, Failure failure,
                   const std::string& reason);

// The problem on which a kernel was quarantined, with which its reason ends.
std::optional<CheckedProblem> ProblemNamedIn(const std::string& quarantine_reason);

// Records the findings of one tuning run, and quarantines each kernel that crashed or hung, and
// each built-in one that was wrong. `anchor` is a kernel that was measured before and ran again
// only for comparison.
void AddRunChanges(const Witness& witness, const std::string& problem_key,
                   std::vector<Finding> findings, const std::optional<Finding>& anchor,
                   std::vector<Change>& changes);

}  // namespace kjudge
