#pragma once

#include <string>
#include <vector>

#include "kernels/core/problem.h"

namespace kjudge {

inline constexpr size_t kMaxWorkloadRows = 1'000'000;
// Reading stops at this many.
inline constexpr size_t kMaxWorkloadErrors = 1000;

struct WorkloadRow {
  CheckedProblem problem;
  int64_t calls = 1;
};

struct Workload {
  std::vector<WorkloadRow> rows;
  std::vector<absl::Status> errors;  // One for each bad line, starting "NAME:LINE: ".
};

// A problem a line, with # comments, blank lines and an optional calls=N. `text` is UTF-8.
Workload ParseWorkload(absl::string_view text, absl::string_view file_name);

}  // namespace kjudge
