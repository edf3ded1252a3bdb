#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "kernels/core/status.h"
#include "proto/convert_sharing.h"
#include "server/dispatcher.h"
#include "server/memory_budget.h"

namespace kjudge {

struct RunOrder {
  CheckedProblem problem;
  Constraints constraints;
  JobEpoch job;
  std::string kernel;             // The only one to try, if named.
  std::optional<JobPick> locked;  // That kernel, as a lock file has it.
};

// From either of the messages that start a run.
template <typename Message>
absl::StatusOr<RunOrder> RunOrderFromProto(const Message& message) {
  KJ_ASSIGN_OR_RETURN(CheckedProblem problem, FromProto(message.problem()));
  RunOrder order{.problem = std::move(problem), .kernel = message.kernel()};
  KJ_ASSIGN_OR_RETURN(order.constraints, FromProto(message.constraints()));
  KJ_ASSIGN_OR_RETURN(order.job, JobFromProto(message.constraints()));
  if (message.has_locked() && order.kernel.empty()) {
    KJ_ASSIGN_OR_RETURN(order.locked, FromProto(message.locked()));
    order.kernel = message.locked().name();
  }
  return order;
}

// A run's tensors, as a worker is told of them.
struct PlacedTensors {
  worker::Tensors layout;
  std::vector<int> descriptors;                     // One for each region.
  std::vector<std::shared_ptr<const void>> owners;  // They keep those open.
};

struct RunTask {
  RunTask(RunOrder order, std::vector<ManagedDevice*> devices, PlacedTensors tensors)
      : order(std::move(order)), devices(std::move(devices)), tensors(std::move(tensors)) {}

  RunOrder order;
  std::vector<ManagedDevice*> devices;
  PlacedTensors tensors;
  std::atomic<bool> abandoned = false;
  std::optional<Answer> ranked;                       // The latest ranking.
  std::vector<std::pair<std::string, ImplId>> tried;  // With its device.
  std::string last_failure;
};

// Runs picks on the daemon's devices. It ranks again when the device is free, moves on from a
// kernel that fails, and has the reference as a last resort. Thread-safe.
class Runner {
 public:
  // Gets the kernel that filled the output.
  using Done = std::function<void(const absl::StatusOr<Candidate>&)>;

  Runner(const Dispatcher& dispatcher, MemoryBudget& memory)
      : dispatcher_(dispatcher), memory_(memory) {}

  // Refuses whatever can be refused before the inputs are filled.
  absl::StatusOr<std::shared_ptr<RunTask>> Admit(RunOrder order, PlacedTensors tensors) const;

  // For a task whose inputs are complete. Returns at once.
  void Start(const std::shared_ptr<RunTask>& task, const Done& done) const;

 private:
  absl::StatusOr<Candidate> Choose(RunTask& task) const;
  void Continue(const std::shared_ptr<RunTask>& task, const ManagedDevice* here,
                const Done& done) const;
  absl::StatusOr<bool> Attempt(RunTask& task, const Candidate& candidate,
                               ManagedDevice& device) const;

  const Dispatcher& dispatcher_;
  MemoryBudget& memory_;
};

}  // namespace kjudge
