#include "server/running/attempt.h"

#include <algorithm>

#include "kernels/core/selection.h"
#include "proto/convert.h"

namespace kjudge {
namespace {

// One candidate's run. A null kernel is the reference.
class KernelRun {
 public:
  KernelRun(const RunTask& task, const KernelInfo* kernel, ManagedDevice& device,
            MemoryBudget& memory, PlacedTensors::Layout layout)
      : task_(task),
        kernel_(kernel),
        device_(device),
        supervisor_(layout.uses_held ? device.holder() : device.supervisor()),
        memory_(memory),
        descriptors_(std::move(layout.descriptors)) {
    ToProto(task.order.problem, request_.mutable_run()->mutable_problem());
    *request_.mutable_run()->mutable_tensors() = std::move(layout.tensors);
    if (kernel != nullptr) ToProto(*kernel, request_.mutable_run()->mutable_kernel());
  }

  absl::StatusOr<worker::Reply> Verdict() {
    bool faulted = false;
    return supervisor_.Judge([&]() -> absl::StatusOr<WorkerOutcome> {
      if (task_.abandoned) return absl::CancelledError("the caller is gone");
      if (absl::Status alive = task_.tensors.CheckAlive(); !alive.ok()) {
        if (faulted && kernel_ != nullptr) RetryOnScratch();
        return alive;
      }
      KJ_ASSIGN_OR_RETURN(WorkerOutcome outcome,
                          supervisor_.Call(request_, Timeout(), descriptors_,
                                           [this] { return task_.abandoned.load(); }));
      faulted = outcome.fault != Failure::kNone;
      return outcome;
    });
  }

 private:
  std::chrono::nanoseconds Timeout() const {
    constexpr double kNsPerFlop = 100;
    const CheckedProblem& problem = task_.order.problem;
    if (kernel_ != nullptr) return device_.TimeoutFor(*kernel_, problem);
    const double computing_ns = std::min(problem.inference().flops * kNsPerFlop, 1e15);
    return std::chrono::nanoseconds(SaturatingRound(computing_ns)) + kHousekeepingTimeout +
           HandlingTime(problem);
  }

  // The fault took the caller's buffers with it. Unless the kernel is tried without them, it could
  // do so for ever.
  void RetryOnScratch() {
    const absl::StatusOr<MemoryBudget::Reservation> scratch =
        memory_.Reserve(task_.order.problem.Canonical().TensorBytes());
    if (!scratch.ok()) return;
    worker::Request request;
    ToProto(*kernel_, request.mutable_check()->mutable_kernel());
    ToProto(task_.order.problem.Canonical(), request.mutable_check()->mutable_problem());
    request.mutable_check()->set_only_problem(true);
    const absl::StatusOr<worker::Reply> verdict =
        device_.supervisor().Judge(request, Timeout() + kHousekeepingTimeout,
                                   /*suspected=*/true);
    if (verdict.ok() && verdict->failure() != v1::FAILURE_NONE)
      device_.RecordFailure(*kernel_, task_.order.problem, *verdict);
  }

  const RunTask& task_;
  const KernelInfo* kernel_;
  ManagedDevice& device_;
  Supervisor& supervisor_;
  MemoryBudget& memory_;
  std::vector<int> descriptors_;
  worker::Request request_;
};

// A device with memory of its own takes no more of the host's than the tensors have already.
int64_t HostBytesOf(const RunTask& task, const Candidate& candidate, const ManagedDevice& device) {
  if (!device.uses_host_memory()) return 0;
  const int64_t copies = device.has_own_memory() ? task.order.problem.TrafficBytes() : 0;
  return SaturatingAdd(candidate.workspace_bytes,
                       task.tensors.output_holder() == &device ? 0 : copies);
}

}  // namespace

absl::StatusOr<Attempted> Attempt(RunTask& task, const Candidate& candidate, ManagedDevice& device,
                                  MemoryBudget& memory) {
  task.tried.emplace_back(candidate.device, candidate.impl_id);
  KJ_ASSIGN_OR_RETURN(PlacedTensors::Layout layout, task.tensors.LayoutFor(device, memory));
  if (IsLastResort(candidate)) {
    KJ_ASSIGN_OR_RETURN(const worker::Reply reply,
                        KernelRun(task, nullptr, device, memory, std::move(layout)).Verdict());
    if (reply.failure() == v1::FAILURE_NONE) return Attempted::kFilledOutput;
    return Error(absl::StatusCode::kInternal, "the reference ", reply.reason());
  }
  const std::optional<KernelInfo> kernel =
      device.catalogue()->Resolve(candidate.impl_id, candidate.name);
  if (!kernel) return Attempted::kKernelIsOut;
  KJ_ASSIGN_OR_RETURN(const std::string refusal, device.EnsureChecked(*kernel, task.order.problem));
  if (!refusal.empty()) return Attempted::kKernelIsOut;

  KJ_ASSIGN_OR_RETURN(const MemoryBudget::Reservation workspace,
                      memory.Reserve(HostBytesOf(task, candidate, device)));
  KJ_ASSIGN_OR_RETURN(const worker::Reply verdict,
                      KernelRun(task, &*kernel, device, memory, std::move(layout)).Verdict());
  if (verdict.failure() == v1::FAILURE_NONE) return Attempted::kFilledOutput;
  // A caller that has given up may have changed the inputs under the kernel.
  if (verdict.failure() == v1::FAILURE_WRONG && task.has_hung_up && task.has_hung_up()) {
    task.abandoned = true;
    return Attempted::kKernelIsOut;
  }
  task.last_failure = absl::StrCat(kernel->name, " failed: ", verdict.reason());
  device.RecordFailure(*kernel, task.order.problem, verdict);
  return Attempted::kKernelIsOut;
}

}  // namespace kjudge
