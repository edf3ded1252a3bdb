#pragma once

#include <string>

#include "kernels/base/status.h"

namespace kjudge {

// What this process can learn of the machine. The rest of core is pure.

std::string HostName();

// Equal for all processes under one running kernel, in containers too.
const std::string& MachineId();

// The CPUs that this process may use at once: its affinity, capped by its cgroup quota.
int UsableCpus();

// OMP_NUM_THREADS, else UsableCpus.
int DefaultThreadBudget();

// The variable's value, or "" when it is unset.
std::string Environment(const char* name);

// A whole file of at most kMaxFileBytes.
absl::StatusOr<std::string> ReadFile(const std::string& path);

// A small file of the kernel's, trimmed; "" when there is none.
std::string ReadSystemFile(const std::string& path);

// The error of the system call that just failed: "cannot open x: No such file or directory".
absl::Status SystemError(absl::StatusCode code, absl::string_view doing);

// The time that a process's threads have spent ready to run while others held their CPUs.
int64_t RunQueueWaitNs(int pid);

}  // namespace kjudge
