#pragma once

#include <functional>
#include <memory>
#include <variant>

#include "server/dispatch/demand_tracker.h"
#include "server/running/run_task.h"

namespace kjudge {

// Runs picks on the daemon's devices. It ranks again when the device is free, moves on from a
// kernel or a device that fails, and has the reference as a last resort. Thread-safe.
class Runner {
 public:
  // Gets the kernel that filled the output.
  using Done = std::function<void(const absl::StatusOr<Candidate>&)>;

  Runner(const Dispatcher& dispatcher, DemandTracker& demand, MemoryBudget& memory)
      : dispatcher_(dispatcher), demand_(demand), memory_(memory) {}

  // Refuses whatever can be refused before the inputs are filled.
  absl::StatusOr<std::shared_ptr<RunTask>> Admit(RunOrder order, PlacedTensors tensors) const;

  // For a task whose inputs are complete. Returns at once.
  void Start(const std::shared_ptr<RunTask>& task, const Done& done) const;

 private:
  using TaskPtr = std::shared_ptr<RunTask>;

  // How a run's turn on one thread ends.
  struct Ran {
    Candidate kernel;
  };
  struct NeedsDevice {
    ManagedDevice* device;
    int64_t expected_ns;
  };
  struct NeedsInputsFrom {
    ManagedDevice* holder;
  };
  struct Failed {
    absl::Status why;
  };
  using Outcome = std::variant<Ran, NeedsDevice, NeedsInputsFrom, Failed>;

  // `here` is the device whose queue is running the call, if any.
  absl::Status RankFor(RunTask& task, const ManagedDevice* here) const;
  absl::StatusOr<Candidate> Choose(RunTask& task, const ManagedDevice* here) const;
  void Continue(const TaskPtr& task, const ManagedDevice* here, const Done& done) const;
  Outcome TryCandidates(RunTask& task, const ManagedDevice* here) const;
  absl::Status Fetch(const TaskPtr& task, ManagedDevice& holder, const Done& done) const;

  const Dispatcher& dispatcher_;
  DemandTracker& demand_;
  MemoryBudget& memory_;
};

}  // namespace kjudge
