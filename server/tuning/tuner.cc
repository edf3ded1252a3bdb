#include "server/tuning/tuner.h"

#include "kernels/core/spelling.h"
#include "server/log.h"

namespace kjudge {
namespace {

constexpr size_t kMaxWaitersPerRun = 16'384;

Demand DemandOf(const ManagedDevice& device, const TuneOrder& order) {
  return {device.name(), ProblemKey(order.problem), order.requirements};
}

}  // namespace

Tuner::Tuner(const TuningParts& parts, const Devices& devices, DemandQueue* demands)
    : parts_(parts), demands_(demands) {
  if (demands == nullptr) return;
  for (const auto& device : devices) {
    device->queue().SetIdleTask([this, idle = device.get()] { return TuneWhileIdle(*idle); });
  }
}

absl::Status Tuner::Submit(ManagedDevice& device, TuneOrder order,
                           std::shared_ptr<TuneWaiter> waiter) {
  // Orders that differ queue behind each other, and the later finds little or nothing missing.
  const std::string key = absl::StrCat(DemandOf(device, order).Key(), order.force ? "|force" : "",
                                       order.budget ? "|budget" : "");
  const std::lock_guard lock(mutex_);
  auto run = shared_runs_.find(key);
  if (run == shared_runs_.end()) {
    KJ_RETURN_IF_ERROR(device.queue().SubmitTuning(
        [this, key, &device, order = std::move(order)] { RunShared(key, device, order); }));
    run = shared_runs_.try_emplace(key).first;
  }
  if (run->second.size() >= kMaxWaitersPerRun) {
    return Error(absl::StatusCode::kResourceExhausted, "this tuning run is at its limit of ",
                 kMaxWaitersPerRun, " waiters");
  }
  run->second.push_back(std::move(waiter));
  return absl::OkStatus();
}

// When none is left the run is closed in the same breath, so that a newcomer starts another.
Tuner::Waiters Tuner::LiveWaiters(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto run = shared_runs_.find(key);
  std::erase_if(run->second, [](const auto& waiter) { return waiter->abandoned(); });
  Waiters waiters = run->second;
  if (waiters.empty()) shared_runs_.erase(run);
  return waiters;
}

void Tuner::RunShared(const std::string& key, ManagedDevice& device, const TuneOrder& order) {
  constexpr std::chrono::milliseconds kProgressPeriod{100};
  if (LiveWaiters(key).empty()) return;
  bool closed = false;
  int steps = 0;
  std::chrono::steady_clock::time_point reported;
  absl::StatusOr<int> timed = Execute(device, order, [&](const KernelInfo& kernel) {
    device.queue().RunUrgentTasks();
    const Waiters waiters = LiveWaiters(key);
    closed = waiters.empty();
    if (closed) return absl::CancelledError("nobody is waiting");
    if (const auto now = std::chrono::steady_clock::now(); now - reported >= kProgressPeriod) {
      reported = now;
      for (const auto& waiter : waiters) waiter->OnProgress(kernel.name, steps);
    }
    ++steps;
    return absl::OkStatus();
  });
  if (closed) return;
  std::unique_lock lock(mutex_);
  const Waiters waiters = std::move(shared_runs_.extract(key).mapped());
  lock.unlock();
  for (const auto& waiter : waiters) {
    if (waiter->abandoned()) continue;
    waiter->OnTuned(timed);
    if (timed.ok()) timed = 0;
  }
}

bool Tuner::TuneWhileIdle(ManagedDevice& device) {
  const std::optional<Demand> demand = demands_->Peek(device.name());
  if (!demand || !parts_.ledger.health().ok() || !device.IsQuiet(demand->requirements.threads))
    return false;
  absl::StatusOr<CheckedProblem> problem = ParseProblem(demand->problem);
  absl::Status status = problem.status();
  if (problem.ok()) {
    status = Execute(device, {*std::move(problem), demand->requirements}, [&](const KernelInfo&) {
               return device.queue().HasWaitingTasks()
                          ? absl::CancelledError("the device is wanted")
                          : absl::OkStatus();
             }).status();
  }
  if (!status.ok() && !absl::IsCancelled(status) && !stopping_) {
    demands_->Remove(*demand);
    LogWarning(absl::StrCat("idle tuning of ", demand->problem, " failed: ", status.message()));
  }
  return status.ok();
}

absl::StatusOr<int> Tuner::Execute(ManagedDevice& device, const TuneOrder& order,
                                   TuningRun::BeforeStep before_step) {
  TuningRun run(parts_, device, order, [&](const KernelInfo& kernel) {
    return stopping_ ? StoppingError() : before_step(kernel);
  });
  KJ_ASSIGN_OR_RETURN(const TuningRun::Outcome outcome, run.Execute());
  const Demand demand = DemandOf(device, order);
  if (outcome.timed > 0) {
    ++runs_;
    LogInfo(absl::StrCat("timed ", outcome.timed, " kernels for ", demand.problem, " on ",
                         device.name()));
  }
  if (demands_ != nullptr) {
    demands_->Remove(demand);
    if (outcome.wants_retake) demands_->Note(demand);
  }
  return outcome.timed;
}

}  // namespace kjudge
