#include "server/running/runner.h"

#include <algorithm>

#include "kernels/core/selection.h"
#include "proto/convert.h"

namespace kjudge {
namespace {

// Without a kernel, as the reference takes it.
worker::Request RunRequestFor(const RunTask& task) {
  worker::Request request;
  ToProto(task.order.problem, request.mutable_run()->mutable_problem());
  *request.mutable_run()->mutable_tensors() = task.tensors.layout;
  return request;
}

absl::StatusOr<worker::Reply> CallWithTensors(const RunTask& task, ManagedDevice& device,
                                              const worker::Request& request,
                                              std::chrono::nanoseconds timeout) {
  Supervisor& supervisor = device.supervisor();
  return supervisor.Judge([&]() -> absl::StatusOr<WorkerOutcome> {
    if (task.abandoned) return absl::CancelledError("the caller is gone");
    return supervisor.Call(request, timeout, task.tensors.descriptors,
                           [&task] { return task.abandoned.load(); });
  });
}

absl::Status RunOnReference(const RunTask& task, ManagedDevice& device) {
  constexpr double kNsPerFlop = 100;
  const std::chrono::nanoseconds timeout(
      SaturatingRound(std::min(task.order.problem.inference().flops * kNsPerFlop, 1e15)));
  KJ_ASSIGN_OR_RETURN(
      const worker::Reply reply,
      CallWithTensors(task, device, RunRequestFor(task),
                      timeout + kHousekeepingTimeout + HandlingTime(task.order.problem)));
  if (reply.failure() == v1::FAILURE_NONE) return absl::OkStatus();
  return Error(absl::StatusCode::kInternal, "the reference ", reply.reason());
}

absl::Status CheckLocked(const JobPick& locked, const RunTask& task, const RankedList& list) {
  Targets targets;
  for (const ManagedDevice* device : task.devices)
    targets.push_back({.catalogue = device->catalogue()});
  if (const std::string hardware = HardwareOf(targets); hardware != locked.key.hardware) {
    return Error(absl::StatusCode::kFailedPrecondition,
                 "the lock file is for other hardware: it has ", locked.key.hardware,
                 ", and the daemon has ", hardware);
  }
  if (std::ranges::count(list.candidates, locked.kernel, &Candidate::impl_id) > 0 ||
      std::ranges::count(list.rejected, locked.kernel, &Rejection::impl_id) > 0) {
    return absl::OkStatus();
  }
  return Error(absl::StatusCode::kFailedPrecondition,
               "the lock file is for other revisions: the daemon has no ", locked.name,
               " with revision ", FormatRevision(locked.kernel.kernel_revision_hash));
}

}  // namespace

absl::StatusOr<std::shared_ptr<RunTask>> Runner::Admit(RunOrder order,
                                                       PlacedTensors tensors) const {
  std::vector<Placement>& placements = order.constraints.placements;
  KJ_ASSIGN_OR_RETURN(std::vector<ManagedDevice*> devices, dispatcher_.DevicesFor(placements));
  placements.clear();
  for (const ManagedDevice* device : devices) placements.push_back({.device = device->name()});
  auto task = std::make_shared<RunTask>(std::move(order), std::move(devices), std::move(tensors));
  KJ_RETURN_IF_ERROR(Choose(*task).status());
  return task;
}

absl::StatusOr<Candidate> Runner::Choose(RunTask& task) const {
  const RunOrder& order = task.order;
  if (!task.ranked || !dispatcher_.IsCurrent(*task.ranked)) {
    KJ_ASSIGN_OR_RETURN(
        Answer answer,
        dispatcher_.Rank(order.problem, order.constraints,
                         {.detail = Detail::kAll, .note_demand = !task.ranked, .job = &order.job}));
    task.ranked = std::move(answer);
  }
  const RankedList& list = task.ranked->list;
  if (order.locked) KJ_RETURN_IF_ERROR(CheckLocked(*order.locked, task, list));
  if (!task.order.kernel.empty()) KJ_RETURN_IF_ERROR(CheckNamedKernel(list, task.order.kernel));
  for (const Candidate& candidate : list.candidates) {
    if ((task.order.kernel.empty() || candidate.name == task.order.kernel) &&
        std::ranges::count(task.tried, std::pair(candidate.device, candidate.impl_id)) == 0) {
      return candidate;
    }
  }
  if (task.order.kernel.empty()) {
    if (std::optional<Candidate> reference =
            LastResort(task.order.problem, task.order.constraints.requirements, list))
      return *std::move(reference);
  }
  return absl::NotFoundError(list.candidates.empty() ? list.no_kernel : task.last_failure);
}

void Runner::Start(const std::shared_ptr<RunTask>& task, const Done& done) const {
  Continue(task, nullptr, done);
}

// `here` is the device whose queue is running this, if any.
void Runner::Continue(const std::shared_ptr<RunTask>& task, const ManagedDevice* here,
                      const Done& done) const {
  while (!task->abandoned) {
    absl::StatusOr<Candidate> candidate = Choose(*task);
    if (!candidate.ok()) {
      done(candidate);
      return;
    }
    ManagedDevice* device =
        *std::ranges::find(task->devices, candidate->device, &ManagedDevice::name);
    if (device != here) {
      const absl::Status queued = device->queue().SubmitUrgent(
          [this, task, device, done] { Continue(task, device, done); });
      if (!queued.ok()) done(queued);
      return;
    }
    const absl::StatusOr<bool> succeeded = Attempt(*task, *candidate, *device);
    if (succeeded.ok() && !*succeeded) continue;
    candidate->verified = true;
    done(succeeded.ok() ? candidate : succeeded.status());
    return;
  }
}

absl::StatusOr<bool> Runner::Attempt(RunTask& task, const Candidate& candidate,
                                     ManagedDevice& device) const {
  task.tried.emplace_back(candidate.device, candidate.impl_id);
  if (IsLastResort(candidate)) {
    KJ_RETURN_IF_ERROR(RunOnReference(task, device));
    return true;
  }
  const std::shared_ptr<const Catalogue> catalogue = device.catalogue();
  const KernelInfo* kernel = catalogue->Find(candidate.impl_id);
  if (kernel == nullptr) return false;
  KJ_ASSIGN_OR_RETURN(const std::string quarantine,
                      device.EnsureChecked(*kernel, task.order.problem));
  if (!quarantine.empty()) return false;

  KJ_ASSIGN_OR_RETURN(const MemoryBudget::Reservation workspace,
                      memory_.Reserve(candidate.workspace_bytes));
  worker::Request request = RunRequestFor(task);
  ToProto(kernel->id, request.mutable_run()->mutable_kernel());
  KJ_ASSIGN_OR_RETURN(
      const worker::Reply verdict,
      CallWithTensors(task, device, request, device.TimeoutFor(*kernel, task.order.problem)));
  if (verdict.failure() == v1::FAILURE_NONE) return true;
  task.last_failure = absl::StrCat(kernel->name, " failed: ", verdict.reason());
  device.RecordFailure(*kernel, task.order.problem, verdict);
  return false;
}

}  // namespace kjudge
