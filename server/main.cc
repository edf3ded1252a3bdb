#include <sys/resource.h>
#include <sys/stat.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "server/base/log.h"
#include "server/daemon/claims.h"
#include "server/daemon/on_demand.h"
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

class DaemonProcess final : public ServingProcess {
 public:
  DaemonProcess(const sigset_t& awaited, const DaemonOptions& options, OnDemandDaemon* on_demand)
      : awaited_(awaited), idle_exit_(options.idle_exit), on_demand_(on_demand) {}

  Command PendingCommand() override {
    constexpr timespec kAtOnce{};
    return NextSignal(&kAtOnce);
  }

  Command AwaitCommand(bool was_used) override {
    constexpr timespec kTick{.tv_nsec = 500'000'000};
    if (was_used) last_used_ = Clock::now();
    if (idle_exit_ && Clock::now() - last_used_ > *idle_exit_) {
      LogInfo("no client has used it for as long as --idle-exit allows");
      return Stop();
    }
    if (on_demand_ != nullptr && on_demand_->HasLostItsStore()) return Stop();
    return NextSignal(idle_exit_ || on_demand_ != nullptr ? &kTick : nullptr);
  }

  void OnListening() override {
    if (on_demand_ != nullptr) on_demand_->ReportListening();
  }

  void OnServing() override {
    last_used_ = Clock::now();
    if (on_demand_ != nullptr) on_demand_->ReportServing();
  }

 private:
  using Clock = std::chrono::steady_clock;

  static Command Stop() {
    LimitShutdown();
    return Command::kStop;
  }

  Command NextSignal(const timespec* patience) const {
    const int signal = sigtimedwait(&awaited_, nullptr, patience);
    if (signal < 0) return Command::kNone;
    return signal == SIGHUP ? Command::kReload : Stop();
  }

  sigset_t awaited_;
  std::optional<std::chrono::milliseconds> idle_exit_;
  OnDemandDaemon* on_demand_;  // Null for one that was started by hand.
  Clock::time_point last_used_;
};

absl::StatusOr<std::vector<FileDescriptor>> ClaimByHand(const DaemonOptions& options) {
  std::vector<FileDescriptor> claims;
  for (const Address& address : options.listen) {
    KJ_ASSIGN_OR_RETURN(claims.emplace_back(), ClaimAddress(address));
  }
  KJ_ASSIGN_OR_RETURN(claims.emplace_back(), ClaimDataDirectory(options.data_directory));
  for (const FileDescriptor& claim : claims) WriteNote(claim, std::nullopt);
  return claims;
}

absl::Status RunDaemon(DaemonOptions options) {
  const sigset_t awaited = PrepareProcess();
  std::shared_ptr<Keyring> keyring;
  if (options.tls) {
    KJ_ASSIGN_OR_RETURN(keyring, Keyring::Open(*options.tls));
  }
  std::vector<FileDescriptor> claims;
  std::unique_ptr<OnDemandDaemon> on_demand;
  if (options.on_demand) {
    KJ_ASSIGN_OR_RETURN(on_demand, OnDemandDaemon::Start(options));
    if (on_demand == nullptr) return absl::OkStatus();
  } else {
    KJ_ASSIGN_OR_RETURN(claims, ClaimByHand(options));
  }
  if (!options.why_data_is_elsewhere.empty()) {
    LogInfo(absl::StrCat("the data directory is ", options.data_directory, ", since ",
                         options.why_data_is_elsewhere));
  }
  Daemon daemon(options);
  DaemonProcess process(awaited, options, on_demand.get());
  absl::Status served = Serve(daemon, keyring, process);
  if (on_demand != nullptr && !served.ok()) on_demand->ReportFailure(served);
  return served;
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
