#include "server/devices/supervisor.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "server/base/log.h"

namespace kjudge {

absl::StatusOr<worker::Reply> Unwrap(worker::Reply reply) {
  if (reply.code() != 0)
    return absl::Status(static_cast<absl::StatusCode>(reply.code()), reply.message());
  return reply;
}

absl::Status StoppingError() { return absl::UnavailableError("the daemon is shutting down"); }

Supervisor::Supervisor(std::string program, std::string device, std::string purpose, Greeter greet)
    : program_(std::move(program)),
      device_(std::move(device)),
      purpose_(std::move(purpose)),
      greet_(std::move(greet)),
      stop_event_(eventfd(0, EFD_CLOEXEC)) {}

void Supervisor::Stop() { eventfd_write(stop_event_.get(), 1); }

bool Supervisor::stopped() const {
  pollfd event{.fd = stop_event_.get(), .events = POLLIN};
  return poll(&event, 1, 0) > 0;
}

void Supervisor::Discard(const std::string& how) {
  process_.reset();
  memory_.Clear();
  life_->how = how;
  std::exchange(life_, std::make_shared<WorkerLife>())->over = true;
  ++losses_;
}

absl::StatusOr<WorkerOutcome> Supervisor::Call(const worker::Request& request,
                                               std::chrono::nanoseconds timeout,
                                               std::span<const int> attached,
                                               const Interrupt& interrupt) {
  if (stopped()) return StoppingError();
  const Hardware::Turn turn(*hardware_);
  if (process_ == nullptr) {
    KJ_ASSIGN_OR_RETURN(std::unique_ptr<WorkerProcess> fresh,
                        WorkerProcess::Spawn(program_, device_, stop_event_.get()));
    KJ_RETURN_IF_ERROR(greet_(*fresh));
    process_ = std::move(fresh);
    LogInfo(absl::StrCat("the worker for ", purpose_, " is process ", process_->pid()));
  }
  WorkerOutcome outcome = process_->Call(request, timeout, attached,
                                         [&] { return interrupt && !is_kept() && interrupt(); });
  if (outcome.reply && outcome.reply->has_memory())
    memory_.Note(outcome.reply->memory(), MemoryGauge::Clock::now());
  if (!outcome.reply) {
    Discard(outcome.how);
    if (stopped()) return StoppingError();
    LogWarning(absl::StrCat("the worker for ", purpose_, " ", outcome.how));
  }
  return outcome;
}

absl::StatusOr<worker::Reply> Supervisor::Judge(
    absl::FunctionRef<absl::StatusOr<WorkerOutcome>()> attempt, bool suspected) {
  constexpr int kMostAttempts = 4;
  std::string how;
  for (int i = 0; i < kMostAttempts; ++i) {
    KJ_ASSIGN_OR_RETURN(WorkerOutcome outcome, attempt());
    if (outcome.reply) return Unwrap(*std::move(outcome.reply));
    if (outcome.fault != Failure::kNone && std::exchange(suspected, true)) {
      worker::Reply verdict;
      verdict.set_failure(static_cast<v1::Failure>(outcome.fault));
      verdict.set_reason(outcome.how + ", twice");
      return verdict;
    }
    how = outcome.how;
  }
  return Error(absl::StatusCode::kAborted, "the worker for ", purpose_, " was lost ", kMostAttempts,
               " times; the last time it ", how);
}

}  // namespace kjudge
