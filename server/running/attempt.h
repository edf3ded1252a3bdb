#pragma once

#include "server/running/run_task.h"

namespace kjudge {

enum class Attempted : uint8_t {
  kFilledOutput,
  kKernelIsOut,  // It is gone, was refused, or failed, which is then recorded.
};

// Checks a candidate if need be, and runs it on the task's tensors, which the device must be able
// to reach. An error blames no kernel. For a task on the device's queue.
absl::StatusOr<Attempted> Attempt(RunTask& task, const Candidate& candidate, ManagedDevice& device,
                                  MemoryBudget& memory);

}  // namespace kjudge
