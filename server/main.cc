#include <sys/resource.h>
#include <sys/stat.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "server/base/log.h"
#include "server/daemon/claims.h"
#include "server/rpc/server.h"

namespace kjudge {
namespace {

// Before any thread starts, so that all of them inherit it.
sigset_t PrepareProcess() {
  // Debian builds Abseil with a debugging aid that gRPC's every lock would pay for.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  umask(0077);  // The socket and the store are their owner's alone.
  // Each of these failures is reported by the call that caused it.
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  // An inherited SIG_IGN would throw away the exit status of workers.
  std::ignore = std::signal(SIGCHLD, SIG_DFL);
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;  // One for each client and each run.
    setrlimit(RLIMIT_NOFILE, &files);
  }
  sigset_t awaited;
  sigemptyset(&awaited);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&awaited, signal);
  pthread_sigmask(SIG_BLOCK, &awaited, nullptr);
  return awaited;
}

// What was acknowledged is on a disk, so a database that hangs need not hold up a stop.
void LimitShutdown() {
  std::thread([] {
    std::this_thread::sleep_for(std::chrono::seconds(8));
    LogWarning("stopping without waiting any longer");
    std::_Exit(0);
  }).detach();
}

Command NextCommand(const sigset_t& awaited, bool wait) {
  constexpr timespec kAtOnce{};
  const int signal = sigtimedwait(&awaited, nullptr, wait ? nullptr : &kAtOnce);
  if (signal < 0) return Command::kNone;
  if (signal == SIGHUP) return Command::kReload;
  LimitShutdown();
  return Command::kStop;
}

absl::Status RunDaemon(const DaemonOptions& options) {
  const sigset_t awaited = PrepareProcess();
  std::shared_ptr<Keyring> keyring;
  if (options.tls) {
    KJ_ASSIGN_OR_RETURN(keyring, Keyring::Open(*options.tls));
  }
  std::vector<FileDescriptor> claims;
  for (const Address& address : options.listen) {
    KJ_ASSIGN_OR_RETURN(claims.emplace_back(), ClaimAddress(address));
  }
  KJ_ASSIGN_OR_RETURN(claims.emplace_back(), ClaimDataDirectory(options.data_directory));
  Daemon daemon(options);
  return Serve(daemon, keyring, [&awaited](bool wait) { return NextCommand(awaited, wait); });
}

}  // namespace
}  // namespace kjudge

int main(int argc, char** argv) try {
  const std::variant<kjudge::DaemonOptions, int> parsed = kjudge::ParseDaemonOptions(argc, argv);
  if (const int* exit_status = std::get_if<int>(&parsed)) return *exit_status;
  const absl::Status status = kjudge::RunDaemon(std::get<kjudge::DaemonOptions>(parsed));
  if (status.ok()) return 0;
  kjudge::LogFatal(std::string(status.message()));
  return absl::IsInvalidArgument(status) ? 2 : 1;
} catch (const std::exception& error) {
  kjudge::LogFatal(error.what());
  return 1;
}
