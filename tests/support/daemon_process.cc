#include "tests/support/daemon_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "judge_store/sqlite/sqlite_store.h"
#include "kernels/base/file_descriptor.h"
#include "kernels/base/host.h"

namespace kjudge {

std::string SiblingProgram(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

absl::Status DaemonProcess::Start(const std::vector<std::string>& flags) {
  std::vector<std::string> words = {SiblingProgram("kjudged"),
                                    "--data-dir",
                                    directory_.path(),
                                    "--listen",
                                    directory_ / "socket",
                                    "--auto-tune",
                                    "off"};
  words.insert(words.end(), flags.begin(), flags.end());
  if (std::ranges::count(flags, "--devices") + std::ranges::count(flags, "--worker") == 0)
    words.insert(words.end(), {"--devices", "cpu"});
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  const std::string log_path = directory_ / "log";
  const FileDescriptor log(open(log_path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  pid_ = fork();
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(log.get(), STDERR_FILENO);
    execv(arguments[0], arguments.data());
    _exit(127);
  }
  for (int waits = 0; waits < 60'000; ++waits) {
    const std::string said = ReadSystemFile(log_path);
    if (absl::StrContains(said, "listening on")) return absl::OkStatus();
    if (waitpid(pid_, nullptr, WNOHANG) == pid_) {
      pid_ = 0;
      return Error(absl::StatusCode::kInternal,
                   "kjudged did not start: ", ReadSystemFile(log_path));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return absl::DeadlineExceededError("kjudged did not start in two minutes");
}

void DaemonProcess::Stop(int signal) {
  if (pid_ <= 0) return;
  kill(pid_, signal);
  waitpid(std::exchange(pid_, 0), nullptr, 0);
}

void DaemonProcess::Halt(int signal) const {
  if (pid_ <= 0) return;
  kill(pid_, signal);
  siginfo_t halted{};
  waitid(P_PID, pid_, &halted, WSTOPPED | WEXITED | WNOWAIT);
}

Client DaemonProcess::Connect(ClientOptions options) const {
  options.server = directory_ / "socket";
  return Client::Connect(options).value();
}

double DaemonProcess::ResidentBytes() const {
  const std::vector<std::string> pages =
      absl::StrSplit(ReadSystemFile(absl::StrCat("/proc/", pid_, "/statm")), ' ');
  return std::stod(pages.at(1)) * static_cast<double>(sysconf(_SC_PAGESIZE));
}

double DaemonProcess::PeakResidentBytes() const {
  const std::vector<std::string> around =
      absl::StrSplit(ReadSystemFile(absl::StrCat("/proc/", pid_, "/status")), "VmHWM:");
  return std::stod(around.at(1)) * 1024;
}

std::string DaemonProcess::store_path() const { return directory_ / kStoreFileName; }

}  // namespace kjudge
