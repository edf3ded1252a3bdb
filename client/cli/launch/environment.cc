#include "client/cli/launch/environment.h"

#include <cstdlib>
#include <filesystem>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "client/picks/tuning_limits.h"
#include "kernels/base/host.h"
#include "kernels/base/status.h"
#include "kernels/base/text.h"

namespace kjudge {
namespace {

int64_t NumberIn(const char* variable, int64_t otherwise) {
  int64_t number = 0;
  return absl::SimpleAtoi(Environment(variable), &number) ? number : otherwise;
}

// Empty unless this is one of a step's several tasks. Many launches may share any other step.
std::string SlurmStepName() {
  constexpr int64_t kFirstSpecialStep = 0xFFFFFFF0;  // Such as the shell that salloc starts.
  const std::string job = Environment("SLURM_JOB_ID");
  const int64_t step = NumberIn("SLURM_STEP_ID", -1);
  const int64_t tasks = NumberIn("SLURM_STEP_NUM_TASKS", NumberIn("SLURM_NTASKS", 0));
  const bool is_shell = !Environment("SLURM_PTY_PORT").empty();
  if (job.empty() || step < 0 || step >= kFirstSpecialStep || tasks < 2 || is_shell) return "";
  return absl::StrCat("slurm-", job, ".", step, ".", NumberIn("SLURM_RESTART_COUNT", 0));
}

std::string UniqueJobName() {
  return absl::StrCat(Environment("RANK").empty() ? "launch" : "rank",
                      absl::FormatTime("-%Y%m%d-%H%M%S-", absl::Now(), absl::LocalTimeZone()),
                      absl::Hex(std::random_device()(), absl::kZeroPad8));
}

// Empty unsets it.
void ExportVariable(const char* variable, const std::string& value) {
  if (value.empty()) {
    unsetenv(variable);
  } else {
    setenv(variable, value.c_str(), /*replace=*/1);
  }
}

// The command may change its directory.
std::string FromAnywhere(const std::string& path) {
  if (path.empty()) return path;
  std::error_code error;
  const std::filesystem::path whole = std::filesystem::absolute(path, error);
  return error ? path : whole.string();
}

// An installed package has kjudge.pth. Python reads no such file in PYTHONPATH's folders.
void PutStartupOnPythonPath() {
  const std::string path = Environment("PYTHONPATH");
  for (const absl::string_view folder : absl::StrSplit(path, ':', absl::SkipEmpty())) {
    const std::string startup = FromAnywhere(absl::StrCat(folder, "/kjudge/_startup"));
    std::error_code error;
    if (!std::filesystem::exists(startup + "/sitecustomize.py", error)) continue;
    if (!path.starts_with(startup + ":"))
      ExportVariable("PYTHONPATH", absl::StrCat(startup, ":", path));
    return;
  }
}

void ExportConnection(const ClientOptions& connection) {
  if (!connection.server.empty()) ExportVariable("KJUDGE_SERVER", connection.server);
  if (!connection.tls_ca.empty()) ExportVariable("KJUDGE_TLS_CA", FromAnywhere(connection.tls_ca));
  if (connection.tls_cert.empty() && connection.tls_key.empty() && connection.token_file.empty())
    return;
  // As in any client, an identity comes whole from one place.
  ExportVariable("KJUDGE_TLS_CERT", FromAnywhere(connection.tls_cert));
  ExportVariable("KJUDGE_TLS_KEY", FromAnywhere(connection.tls_key));
  ExportVariable("KJUDGE_TOKEN_FILE", FromAnywhere(connection.token_file));
  ExportVariable("KJUDGE_TOKEN", "");
}

}  // namespace

LaunchJob LaunchJob::Named(const std::string& given) {
  if (!given.empty()) return {.name = given};
  const std::string inherited = Environment("KJUDGE_JOB");
  if (!inherited.empty() && inherited != Environment("KJUDGE_LAUNCH")) return {.name = inherited};
  const std::string step = SlurmStepName();
  return {.name = step.empty() ? UniqueJobName() : step, .is_made_up = true};
}

absl::Status ExportTuningLimits(bool tunes_ahead) {
  if (tunes_ahead) ExportVariable("KJUDGE_TUNE_ONLY", "1");
  return LimitsInEffect(std::nullopt, std::nullopt).status();
}

void ExportLaunch(const LaunchJob& job, const ClientOptions& connection,
                  const std::string& settings) {
  ExportVariable("KJUDGE_INSTALL", "1");
  ExportVariable("KJUDGE_JOB", job.name);
  ExportVariable("KJUDGE_LAUNCH", job.is_made_up ? job.name : "");
  ExportVariable("KJUDGE_SETTINGS", FromAnywhere(settings));
  ExportConnection(connection);
  PutStartupOnPythonPath();
}

}  // namespace kjudge
