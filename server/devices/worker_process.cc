#include "server/devices/worker_process.h"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>

#include "absl/strings/match.h"
#include "kernels/base/host.h"
#include "kernels/base/text.h"
#include "proto/worker_channel.h"

namespace kjudge {
namespace {

// Returns an errno value.
int SpawnWithSocket(std::string program, std::string device, int socket, pid_t& pid) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, socket, kWorkerSocket);
  posix_spawn_file_actions_addclosefrom_np(&files, kWorkerSocket + 1);
  // The daemon blocks the signals that it waits for. A group of its own keeps Ctrl-C from the
  // worker.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
  std::string flag = "--device";
  const std::array<char*, 4> arguments = {program.data(), flag.data(), device.data(), nullptr};
  const int error =
      posix_spawn(&pid, program.c_str(), &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

// The signals that a program's own instructions raise. Any other came from outside.
bool IsFaultSignal(int signal) {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
         signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS;
}

}  // namespace

absl::StatusOr<std::unique_ptr<WorkerProcess>> WorkerProcess::Spawn(const std::string& program,
                                                                    const std::string& device,
                                                                    int stop_fd) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return SystemError(absl::StatusCode::kResourceExhausted, "make a socket for a worker");
  }
  FileDescriptor ours(ends[0]);
  const FileDescriptor theirs(ends[1]);
  // For a worker that stops in the middle of a frame.
  const timeval patience{.tv_sec = 10};
  setsockopt(ours.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
  setsockopt(ours.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
  pid_t pid = 0;
  if (const int error = SpawnWithSocket(program, device, theirs.get(), pid); error != 0) {
    errno = error;
    return SystemError(absl::StatusCode::kFailedPrecondition, "start the worker " + program);
  }
  return std::unique_ptr<WorkerProcess>(new WorkerProcess(pid, std::move(ours), stop_fd));
}

WorkerProcess::~WorkerProcess() { Reap(); }

WorkerOutcome WorkerProcess::Call(const worker::Request& request, std::chrono::nanoseconds timeout,
                                  std::span<const int> attached, const Interrupt& interrupt) {
  if (!SendFrame(socket_.get(), request, attached)) return {.how = Reap().how};
  if (std::optional<WorkerOutcome> given_up = AwaitReply(timeout, interrupt)) {
    Reap();
    return *std::move(given_up);
  }
  worker::Reply reply;
  if (std::vector<FileDescriptor> none; !ReceiveFrame(socket_.get(), reply, none)) return Reap();
  if (!reply.lost().empty()) {
    Reap();
    return {.fault = Failure::kCrash, .how = "lost its device: " + reply.lost()};
  }
  return {.reply = std::move(reply)};
}

// Counts the timeout in ticks, so that a daemon that was itself suspended loses only one.
std::optional<WorkerOutcome> WorkerProcess::AwaitReply(std::chrono::nanoseconds timeout,
                                                       const Interrupt& interrupt) {
  constexpr std::chrono::milliseconds kTick{100};
  constexpr int kMostStretch = 10;
  constexpr int kTicksOfGrace = 10;  // A shorter step is cheaper to wait for than a new worker.
  std::chrono::nanoseconds charged{0};
  std::optional<int64_t> waited;
  for (int64_t ticks = 0; charged < timeout; ++ticks) {
    if (ticks * kTick / kMostStretch > timeout)
      return WorkerOutcome{.how = "got too little CPU time to finish"};
    std::array<pollfd, 2> events = {
        {{.fd = socket_.get(), .events = POLLIN}, {.fd = stop_fd_, .events = POLLIN}}};
    poll(events.data(), events.size(), kTick.count());
    if (events[0].revents != 0) return std::nullopt;
    if (events[1].revents != 0) return WorkerOutcome{.how = "was stopped with the daemon"};
    if (interrupt && ticks >= kTicksOfGrace && interrupt())
      return WorkerOutcome{.how = "was interrupted in a step that is no longer wanted"};
    const int64_t now_waited = RunQueueWaitNs(pid_);
    const std::chrono::nanoseconds lost{now_waited - waited.value_or(now_waited)};
    charged += kTick - std::clamp<std::chrono::nanoseconds>(lost, {}, kTick);
    waited = now_waited;
  }
  if (IsSuspended()) return WorkerOutcome{.how = "was suspended from outside"};
  return WorkerOutcome{
      .fault = Failure::kHang,
      .how = "hung: no result within its timeout of " + FormatNanoseconds(timeout.count())};
}

bool WorkerProcess::IsSuspended() const {
  const std::string status = ReadSystemFile(absl::StrCat("/proc/", pid_, "/status"));
  return absl::StrContains(status, "State:\tT") || absl::StrContains(status, "State:\tt");
}

WorkerOutcome WorkerProcess::Reap() {
  if (pid_ == 0) return {};
  // A worker that is already dying keeps its own exit status.
  kill(pid_, SIGKILL);
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = 0;
  if (WIFEXITED(status) && WEXITSTATUS(status) == kOutOfResourcesStatus)
    return {.how = "ran out of memory or threads"};
  if (WIFEXITED(status)) {
    return {.fault = Failure::kCrash,
            .how = absl::StrCat("crashed: it exited with status ", WEXITSTATUS(status))};
  }
  const char* abbreviation = sigabbrev_np(WTERMSIG(status));
  const std::string signal =
      abbreviation == nullptr ? "a signal" : absl::StrCat("SIG", abbreviation);
  if (IsFaultSignal(WTERMSIG(status)))
    return {.fault = Failure::kCrash, .how = "crashed with " + signal};
  return {.how = "was killed by " + signal};
}

}  // namespace kjudge
