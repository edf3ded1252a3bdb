#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <vector>

#include "proto/convert.h"
#include "server/base/memory_budget.h"
#include "server/dispatch/dispatcher.h"
#include "server/tuning/entrants.h"

namespace kjudge {

struct TuneOrder {
  CheckedProblem problem;  // Canonical.
  Requirements requirements;
  bool force = false;
  // A hard limit. Without one, every kernel is sampled, and repeats stop after five seconds.
  std::optional<std::chrono::nanoseconds> budget;
  // Reserves no memory, and stops when requests need what it is using.
  bool idle = false;
  // It waited while another device timed this problem, so a contended timing is left for later.
  bool waited = false;
};

struct TuningParts {
  const Dispatcher& dispatcher;
  Ledger& ledger;
  MemoryBudget& memory;
  std::chrono::milliseconds lease_term;
};

// Measures what is missing for one problem on one device, and stores it. Runs on the device's
// queue.
class TuningRun {
 public:
  // Called before each step with the kernel that it will run. An error stops the run, which then
  // keeps the failures that it found and no timings.
  using BeforeStep = std::function<absl::Status(const KernelInfo&)>;

  struct Hooks {
    BeforeStep before_step;
    Interrupt unwanted;  // Stops the run in the middle of a long step.
  };

  struct Outcome {
    int timed = 0;
    bool wants_retake = false;  // Some timing is contended and has retakes left.
  };

  TuningRun(const TuningParts& parts, ManagedDevice& device, TuneOrder order, Hooks hooks);

  absl::StatusOr<Outcome> Execute();

 private:
  absl::Status CheckEdges();
  absl::StatusOr<std::optional<worker::Reply>> RaceOnce();
  absl::StatusOr<WorkerOutcome> Begin(const std::vector<const KernelInfo*>& kernels);
  absl::StatusOr<WorkerOutcome> Step(const KernelInfo& kernel);
  absl::StatusOr<WorkerOutcome> CallWorker(const worker::Request& request,
                                           std::chrono::nanoseconds timeout);
  absl::Status Pause(const KernelInfo& next) const;
  absl::Status Investigate(const KernelInfo& kernel);
  void Withdraw(const KernelInfo& kernel);
  bool OutOfTime(bool first_round_done) const;
  absl::Status Store(const worker::Reply& results);

  TuningParts parts_;
  ManagedDevice& device_;
  TuneOrder order_;
  Hooks hooks_;
  std::shared_ptr<const Catalogue> catalogue_;
  std::string key_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  EntrantChooser chooser_;
  Entrants entrants_;
  std::vector<const KernelInfo*> suspects_;  // Lost a worker, and then ran well alone.
  int64_t memory_bytes_ = 0;
  Outcome outcome_;
};

}  // namespace kjudge
