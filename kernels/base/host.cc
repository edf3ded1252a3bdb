#include "kernels/base/host.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <system_error>
#include <thread>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "kernels/base/checked_math.h"
#include "kernels/base/files.h"
#include "kernels/base/limits.h"
#include "kernels/base/text.h"

namespace kjudge {
namespace {

// "QUOTA PERIOD", where a quota of "max" or -1 is none.
int64_t CpusOfQuota(const std::string& text) {
  const std::pair<absl::string_view, absl::string_view> fields = absl::StrSplit(text, ' ');
  int64_t quota = 0;
  int64_t period = 0;
  const bool limited = absl::SimpleAtoi(fields.first, &quota) &&
                       absl::SimpleAtoi(fields.second, &period) && quota > 0 && period > 0;
  return limited ? std::max<int64_t>(quota / period, 1) : kUnbounded;
}

// The tightest quota from this process's cgroup up to the root, in either cgroup version.
int64_t CgroupCpus() {
  int64_t cpus = kUnbounded;
  const std::string memberships = ReadSystemFile("/proc/self/cgroup");
  for (const absl::string_view line : absl::StrSplit(memberships, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const bool unified = fields[1].empty();
    if (!unified && fields[1] != "cpu" && fields[1] != "cpu,cpuacct") continue;
    for (std::string group = fields[2];; group.resize(group.rfind('/'))) {
      const std::string directory = absl::StrCat("/sys/fs/cgroup/", fields[1], group);
      cpus = std::min(cpus,
                      CpusOfQuota(unified ? ReadSystemFile(directory + "/cpu.max")
                                          : ReadSystemFile(directory + "/cpu.cfs_quota_us") + " " +
                                                ReadSystemFile(directory + "/cpu.cfs_period_us")));
      if (group.find('/') == std::string::npos) break;
    }
  }
  return cpus;
}

}  // namespace

std::string HostName() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return CheckName("", name.data()).ok() ? name.data() : "localhost";
}

const std::string& MachineId() {
  static const auto* const kId = [] {
    const std::string boot = ReadSystemFile("/proc/sys/kernel/random/boot_id");
    return new std::string(boot.empty() ? HostName() : boot);
  }();
  return *kId;
}

int UsableCpus() {
  cpu_set_t affinity;
  const int64_t cpus = sched_getaffinity(0, sizeof(affinity), &affinity) == 0
                           ? int64_t{CPU_COUNT(&affinity)}
                           : int64_t{std::thread::hardware_concurrency()};
  return static_cast<int>(std::clamp<int64_t>(std::min(cpus, CgroupCpus()), 1, kMaxThreads));
}

int DefaultThreadBudget() {
  const std::string levels = Environment("OMP_NUM_THREADS");  // "4,2" gives nested counts.
  int threads = 0;
  if (absl::SimpleAtoi(levels.substr(0, levels.find(',')), &threads) && threads > 0) {
    return std::min(threads, kMaxThreads);
  }
  return UsableCpus();
}

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

absl::Status SystemError(absl::StatusCode code, absl::string_view doing) {
  const int error = errno;
  return Error(code, "cannot ", doing, ": ", std::generic_category().message(error));
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  return ReadFile(path, {"a file", kMaxFileBytes, /*is_text=*/false});
}

std::string ReadSystemFile(const std::string& path) {
  return std::string(absl::StripAsciiWhitespace(ReadFile(path).value_or("")));
}

int64_t RunQueueWaitNs(int pid) {
  int64_t total = 0;
  std::error_code error;
  std::filesystem::directory_iterator task(absl::StrCat("/proc/", pid, "/task"), error);
  for (; !error && task != std::filesystem::directory_iterator(); task.increment(error)) {
    const std::vector<std::string> fields =
        absl::StrSplit(ReadSystemFile(task->path() / "schedstat"), ' ');
    if (int64_t wait = 0; fields.size() > 1 && absl::SimpleAtoi(fields[1], &wait)) total += wait;
  }
  return total;
}

}  // namespace kjudge
