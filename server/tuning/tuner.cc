#include "server/tuning/tuner.h"

#include <algorithm>

#include "kernels/core/spelling.h"
#include "server/base/log.h"

namespace kjudge {
namespace {

constexpr size_t kMaxWaitersPerRun = 16'384;

Demand DemandOf(const ManagedDevice& device, const TuneOrder& order) {
  return {device.name(), ProblemKey(order.problem), order.requirements};
}

}  // namespace

Tuner::Tuner(const TuningParts& parts, DemandTracker& demand)
    : parts_(parts), demand_(demand), demands_(demand.queue()) {
  if (demands_ == nullptr) return;
  for (const auto& device : parts.dispatcher.devices()) {
    device->queue().SetIdleTask([this, idle = device.get()] { return TuneWhileIdle(*idle); });
  }
}

absl::Status Tuner::Submit(ManagedDevice& device, TuneOrder order, double request_budget_seconds,
                           std::shared_ptr<TuneWaiter> waiter) {
  // Orders that differ queue behind each other, and the later finds little or nothing missing.
  const std::string key = absl::StrCat(DemandOf(device, order).Key(), order.force ? "|force|" : "|",
                                       request_budget_seconds);
  const std::lock_guard lock(mutex_);
  auto run = shared_runs_.find(key);
  if (run == shared_runs_.end()) {
    KJ_RETURN_IF_ERROR(device.queue().SubmitTuning([this, key, &device, order = std::move(order)] {
      Attempt(key, device, order, std::nullopt);
    }));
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

std::optional<StoreLease> Tuner::LeaseFor(const ManagedDevice& device,
                                          const std::string& problem) const {
  return StoreLease::Acquire(parts_.ledger,
                             absl::StrCat(device.catalogue()->class_name(), "|", problem),
                             parts_.lease_term);
}

void Tuner::Attempt(const std::string& key, ManagedDevice& device, TuneOrder order,
                    std::optional<Clock::time_point> waiting_since) {
  using std::chrono::milliseconds;
  if (LiveWaiters(key).empty()) return;
  const Clock::time_point since = waiting_since.value_or(Clock::now());
  const Clock::duration waited = Clock::now() - since;
  order.waited = waiting_since.has_value();
  if (stopping_) {
    Announce(key, StoppingError());
  } else if (std::optional<StoreLease> lease = LeaseFor(device, ProblemKey(order.problem))) {
    if (order.budget) *order.budget -= waited;
    RunShared(key, device, order, *lease);
  } else if (order.budget && waited >= *order.budget) {
    Announce(key, 0);
  } else {
    const milliseconds delay = std::clamp(std::chrono::floor<milliseconds>(waited / 4),
                                          milliseconds(20), milliseconds(1000));
    const absl::Status queued =
        device.queue().SubmitTuningAfter(delay, [this, key, &device, order = std::move(order),
                                                 since] { Attempt(key, device, order, since); });
    if (!queued.ok()) Announce(key, queued);
  }
}

void Tuner::RunShared(const std::string& key, ManagedDevice& device, const TuneOrder& order,
                      StoreLease& lease) {
  constexpr std::chrono::milliseconds kProgressPeriod{100};
  Waiters waiters = LiveWaiters(key);
  const auto deserted = [&] {
    if (!waiters.empty()) waiters = LiveWaiters(key);
    return waiters.empty();
  };
  if (waiters.empty()) return;
  int steps = 0;
  std::chrono::steady_clock::time_point reported;
  const auto before_step = [&](const KernelInfo& kernel) {
    if (deserted()) return absl::CancelledError("nobody is waiting");
    if (const auto now = std::chrono::steady_clock::now(); now - reported >= kProgressPeriod) {
      reported = now;
      for (const auto& waiter : waiters) waiter->OnProgress(kernel.name, steps);
    }
    ++steps;
    return absl::OkStatus();
  };
  absl::StatusOr<int> timed = Execute(device, order, lease, {before_step, deserted});
  if (!waiters.empty()) Announce(key, std::move(timed));
}

void Tuner::Announce(const std::string& key, absl::StatusOr<int> timed) {
  std::unique_lock lock(mutex_);
  const Waiters waiters = std::move(shared_runs_.extract(key).mapped());
  lock.unlock();
  for (const auto& waiter : waiters) {
    if (waiter->abandoned()) continue;
    waiter->OnTuned(timed);
    if (timed.ok()) timed = 0;
  }
}

bool Tuner::StaysFirst(const Demand& demand) const {
  const absl::StatusOr<CheckedProblem> problem = ParseProblem(demand.problem);
  if (!problem.ok()) return true;
  demand_.QueueTuning(*problem, {demand.requirements, {{.device = demand.device}}}, /*calls=*/0);
  const std::optional<Demand> first = demands_->Peek(demand.device);
  return first && first->Key() == demand.Key();
}

bool Tuner::TuneWhileIdle(ManagedDevice& device) {
  constexpr std::chrono::seconds kAfterStoreError{10};
  const std::optional<Demand> demand = demands_->Peek(device.name());
  if (!demand || std::chrono::steady_clock::now() < idle_from_.load()) return false;
  if (!StaysFirst(*demand)) return true;
  if (!device.IsQuiet(demand->requirements.threads)) return false;
  std::optional<StoreLease> lease = LeaseFor(device, demand->problem);
  if (!lease) {
    demands_->Remove(*demand);  // Another device is tuning it.
    return true;
  }
  absl::StatusOr<CheckedProblem> problem = ParseProblem(demand->problem);
  absl::Status status = problem.status();
  DeviceQueue& queue = device.queue();
  const auto give_way = [&queue](const KernelInfo&) {
    return queue.HasWaitingTuning() ? absl::UnavailableError("the device is wanted")
                                    : absl::OkStatus();
  };
  if (problem.ok()) {
    status =
        Execute(
            device,
            {.problem = *std::move(problem), .requirements = demand->requirements, .idle = true},
            *lease, {give_way, [&queue] { return queue.HasWaitingTasks(); }})
            .status();
  }
  if (status.ok() || absl::IsUnavailable(status)) return status.ok();
  // It is queued again if it is asked for again.
  demands_->Remove(*demand);
  LogWarning(absl::StrCat("gave up idle tuning of ", demand->problem, ": ", status.message()));
  if (!parts_.ledger.health().ok())
    idle_from_ = std::chrono::steady_clock::now() + kAfterStoreError;
  return false;
}

absl::StatusOr<int> Tuner::Execute(ManagedDevice& device, const TuneOrder& order, StoreLease& lease,
                                   const TuningRun::Hooks& hooks) {
  // A step that shows no progress is ended by its own timeout, so the lease is kept during it too.
  // Timings are keyed by host, so those of a run that was taken over all the same do no harm.
  Clock::time_point renewed = Clock::now();
  const auto keep_lease = [&] {
    if (Clock::now() - renewed < parts_.lease_term / 3) return;
    lease.Renew(parts_.lease_term);
    renewed = Clock::now();
  };
  const auto unwanted = [&] {
    keep_lease();
    return hooks.unwanted();
  };
  const auto before_step = [&](const KernelInfo& kernel) {
    // Idle work's operands on a GPU may be the memory that a run needs.
    if (order.idle && device.has_own_memory() && device.queue().HasWaitingTasks())
      return absl::UnavailableError("the device is wanted");
    keep_lease();
    device.queue().RunUrgentTasks();
    return stopping_ ? StoppingError() : hooks.before_step(kernel);
  };
  TuningRun run(parts_, device, order, {before_step, unwanted});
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
