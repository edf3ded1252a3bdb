#include "client/transport/own_daemon.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <filesystem>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "kernels/base/file_descriptor.h"
#include "kernels/base/host.h"
#include "kernels/base/terminal.h"

namespace kjudge {
namespace {

constexpr const char* kFailedStart = "kjudge/failed-start";

std::string DaemonProgram() {
  std::error_code ignored;
  const std::string beside =
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path() / "kjudged";
  return access(beside.c_str(), X_OK) == 0 ? beside : "kjudged";
}

std::string ReadToEnd(const FileDescriptor& pipe) {
  std::string text;
  std::array<char, 512> block{};
  for (ssize_t size = 0;
       (size = TEMP_FAILURE_RETRY(read(pipe.get(), block.data(), block.size()))) > 0;) {
    text.append(block.data(), size);
  }
  return text;
}

// What it had to say, which is nothing if another client came first.
absl::StatusOr<std::string> RunOnDemand(const Address& address) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    return SystemError(absl::StatusCode::kInternal, "make a pipe");
  const FileDescriptor ours(ends[0]);
  std::array<std::string, 3> words = {DaemonProgram(), "--on-demand",
                                      "--listen=" + address.ToString()};
  const std::array<char*, 4> arguments = {words[0].data(), words[1].data(), words[2].data()};
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&files, ends[1], stream);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, arguments[0], &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  close(ends[1]);
  if (error == ENOENT)
    return absl::NotFoundError(
        "kjudged is not on PATH; install kjudge's platform wheel or tarball");
  errno = error;
  if (error != 0) return SystemError(absl::StatusCode::kInternal, "run " + words[0]);

  const std::string output = ReadToEnd(ours);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  absl::string_view said = absl::StripAsciiWhitespace(output);
  // A program that ignores SIGCHLD gets no status.
  if (!absl::ConsumePrefix(&said, "kjudged: ") && status == 0) return std::string(said);
  return absl::InternalError(said.empty() ? words[0] + " failed" : std::string(said));
}

// As after `/opt/kjudge/bin/kjudged & program`.
bool ComesUpSoon(const Address& address) {
  for (int tries = 0; tries < 50 && !address.IsListening(); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  return address.IsListening();
}

}  // namespace

absl::StatusOr<bool> OwnDaemon::Start() {
  const std::lock_guard lock(mutex_);
  if (address_.IsListening()) return false;
  // One that was started by hand leaves that file empty. It may have another store, and come back.
  if (has_answered_ && ReadSystemFile(address_.path + ".lock").empty() &&
      access((address_.path + ".lock").c_str(), F_OK) == 0) {
    return false;
  }
  if (Clock::now() < failure_expires_) return failure_;
  const absl::StatusOr<std::string> said = RunOnDemand(address_);
  if (said.ok()) {
    if (!said->empty()) PrintWarning(*said);
    return true;
  }
  if (absl::IsNotFound(said.status()) && failure_.ok() && ComesUpSoon(address_)) return false;
  failure_ = Error(absl::StatusCode::kUnavailable, "no daemon answers at ", address_.ToString(),
                   ", and none can be started: ", said.status().message(),
                   ". To use one that runs elsewhere, set KJUDGE_SERVER");
  failure_.SetPayload(kFailedStart, absl::Cord());
  failure_expires_ = Clock::now() + std::chrono::seconds(5);
  return failure_;
}

bool IsFailedStart(const absl::Status& status) {
  return status.GetPayload(kFailedStart).has_value();
}

}  // namespace kjudge
