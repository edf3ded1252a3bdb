#include "client/cli/launch/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

#include "kernels/base/file_descriptor.h"
#include "kernels/base/host.h"
#include "kernels/base/text.h"

namespace kjudge {
namespace {

constexpr std::array kSignalsPassedOn = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                         SIGUSR1, SIGUSR2, SIGALRM};

std::atomic<pid_t> running_child = 0;

void PassSignalOn(int signal, siginfo_t* info, void* /*context*/) {
  // The terminal has sent it to the command too, and a second Ctrl-C means more than one.
  if (info->si_code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT)) return;
  if (const pid_t child = running_child; child > 0) kill(child, signal);
}

// Only after the fork, so that the command ignores what its caller ignored, as under nohup.
void PassSignalsTo(pid_t child) {
  running_child = child;
  struct sigaction action = {};
  action.sa_sigaction = PassSignalOn;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  for (const int signal : kSignalsPassedOn) sigaction(signal, &action, nullptr);
}

[[noreturn]] void BecomeCommand(char* const* arguments, pid_t parent, int errors) {
  // Whoever kills the launch means the command.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() == parent) execvp(arguments[0], arguments);
  const int error = errno;
  _exit(write(errors, &error, sizeof error) > 0 ? 1 : 2);
}

absl::Status WhyItCannotRun(const std::string& program, int error) {
  if (error == ENOENT && program.find('/') == std::string::npos)
    return Error(absl::StatusCode::kNotFound, "there is no command ", Quoted(program), " on PATH");
  errno = error;
  return SystemError(
      error == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kFailedPrecondition,
      absl::StrCat("cannot run ", Quoted(program)));
}

}  // namespace

absl::StatusOr<ChildEnding> RunChild(std::vector<std::string> command) {
  std::vector<char*> arguments(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return WhyItCannotRun(command[0], errno);
  const FileDescriptor errors(ends[0]);
  FileDescriptor childs_end(ends[1]);

  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, the status is thrown away.
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) return WhyItCannotRun(command[0], errno);
  if (child == 0) BecomeCommand(arguments.data(), parent, childs_end.get());
  PassSignalsTo(child);
  childs_end = FileDescriptor();

  int error = 0;
  const bool has_failed = read(errors.get(), &error, sizeof error) > 0;
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  running_child = 0;
  for (const int signal : kSignalsPassedOn) std::signal(signal, SIG_DFL);
  if (has_failed) return WhyItCannotRun(command[0], error);
  if (!WIFSIGNALED(status)) return ChildEnding{.status = WEXITSTATUS(status)};
  return ChildEnding{.status = 128 + WTERMSIG(status),
                     .was_interrupted = WTERMSIG(status) == SIGINT};
}

}  // namespace kjudge
