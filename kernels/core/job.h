#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/core/impl_id.h"
#include "kernels/core/requirements.h"

namespace kjudge {

// The job that a request belongs to. An empty name is none.
struct JobEpoch {
  std::string name;
  uint64_t epoch = 0;
};

// A job has one pick for each of these.
struct JobPickKey {
  uint64_t epoch = 0;
  std::string problem;       // A ProblemKey.
  std::string hardware;      // Device classes, joined by "+".
  std::string requirements;  // A RequirementsKey.

  auto operator<=>(const JobPickKey&) const = default;
};

struct JobPick {
  std::string job;
  JobPickKey key;
  ImplId kernel;
  std::string name;
  std::vector<std::string> spellings;  // Other lines that ranks sent for the problem.

  bool operator==(const JobPick&) const = default;
};

// Empty for the defaults. It leaves out the thread budget, of which a job has one.
std::string RequirementsKey(const Requirements& requirements);

}  // namespace kjudge
