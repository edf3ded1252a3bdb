#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "kernels/base/status.h"
#include "proto/convert_sharing.h"
#include "server/dispatch/dispatcher.h"
#include "server/running/placed_tensors.h"

namespace kjudge {

struct RunOrder {
  CheckedProblem problem;
  Constraints constraints;
  JobEpoch job;
  std::string kernel;             // The only one to try, if named.
  std::optional<JobPick> locked;  // That kernel, as a lock file has it.
  std::optional<ImplId> impl_id;  // That kernel, which is named once the problem is ranked.
};

// From either of the messages that start a run.
template <typename Message>
absl::StatusOr<RunOrder> RunOrderFromProto(const Message& message) {
  KJ_ASSIGN_OR_RETURN(CheckedProblem problem, FromProto(message.problem()));
  RunOrder order{.problem = std::move(problem), .kernel = message.kernel()};
  KJ_ASSIGN_OR_RETURN(order.constraints, FromProto(message.constraints()));
  KJ_ASSIGN_OR_RETURN(order.job, JobFromProto(message.constraints()));
  if (message.has_impl_id()) {
    if (!order.kernel.empty())
      return Invalid("a run takes a kernel's name or its ImplId, not both");
    KJ_ASSIGN_OR_RETURN(order.impl_id, FromProto(message.impl_id()));
  } else if (message.has_locked() && order.kernel.empty()) {
    KJ_ASSIGN_OR_RETURN(order.locked, FromProto(message.locked()));
    order.kernel = message.locked().name();
  }
  return order;
}

struct RunTask {
  RunTask(RunOrder order, std::vector<ManagedDevice*> devices, PlacedTensors tensors)
      : order(std::move(order)), devices(std::move(devices)), tensors(std::move(tensors)) {}

  RunOrder order;
  std::vector<ManagedDevice*> devices;
  PlacedTensors tensors;
  std::atomic<bool> abandoned = false;
  std::function<bool()> has_hung_up;  // For a caller that shares memory; it tells sooner.
  Answer ranked;                      // The latest ranking.
  std::vector<std::pair<std::string, ImplId>> tried;  // With its device.
  std::string last_failure;
  std::vector<std::string> devices_out;  // They could not run it, through no kernel's fault.
  absl::Status device_error;             // Why, for the first of them.
  Hardware::QueuedRun queued{nullptr, {}};
};

}  // namespace kjudge
