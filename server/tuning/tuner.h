#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "judge_store/store_lease.h"
#include "server/dispatch/demand_tracker.h"
#include "server/tuning/tuning_run.h"

namespace kjudge {

// Someone waiting for a tuning run. Its methods are called on a device's thread.
class TuneWaiter {
 public:
  virtual ~TuneWaiter() = default;
  virtual bool abandoned() const = 0;
  virtual void OnProgress(const std::string& kernel, int steps) = 0;
  // How many kernels were timed for this waiter: of those that share a run, only one is credited.
  virtual void OnTuned(const absl::StatusOr<int>& timed) = 0;
};

// Decides when tuning runs happen: once for all who ask at the same time, on any daemon of the
// store, and for queued demand while a device is idle.
// Thread-safe. The devices must be stopped before it is destroyed.
class Tuner {
 public:
  Tuner(const TuningParts& parts, DemandTracker& demand);

  // Returns at once; the waiter holds no thread. Only requests with equal budgets share a run.
  absl::Status Submit(ManagedDevice& device, TuneOrder order, double request_budget_seconds,
                      std::shared_ptr<TuneWaiter> waiter);

  // Ends runs at their next step.
  void Stop() { stopping_ = true; }

  const TuningParts& parts() const { return parts_; }
  int64_t runs() const { return runs_; }

 private:
  using Waiters = std::vector<std::shared_ptr<TuneWaiter>>;

  using Clock = std::chrono::steady_clock;

  // Starts the run, or tries again later if another device has the problem's lease.
  void Attempt(const std::string& key, ManagedDevice& device, TuneOrder order,
               std::optional<Clock::time_point> waiting_since);
  void RunShared(const std::string& key, ManagedDevice& device, const TuneOrder& order,
                 StoreLease& lease);
  void Announce(const std::string& key, absl::StatusOr<int> timed);
  std::optional<StoreLease> LeaseFor(const ManagedDevice& device, const std::string& problem) const;
  Waiters LiveWaiters(const std::string& key);

  // Whether it is still the most wanted, given what has been measured since it was noted.
  bool StaysFirst(const Demand& demand) const;
  bool TuneWhileIdle(ManagedDevice& device);
  absl::StatusOr<int> Execute(ManagedDevice& device, const TuneOrder& order, StoreLease& lease,
                              const TuningRun::Hooks& hooks);

  TuningParts parts_;
  DemandTracker& demand_;
  DemandQueue* demands_;  // Null when idle tuning is off.
  std::atomic<bool> stopping_ = false;
  std::atomic<int64_t> runs_ = 0;
  // After a write fails, idle tuning waits until then, since its results would be lost.
  std::atomic<std::chrono::steady_clock::time_point> idle_from_;
  std::mutex mutex_;
  std::map<std::string, Waiters> shared_runs_;  // Queued or under way.
};

}  // namespace kjudge
