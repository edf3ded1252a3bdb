#include "server/running/runner.h"

#include <algorithm>

#include "kernels/core/selection.h"
#include "proto/convert.h"

namespace kjudge {
namespace {

// Without a kernel, as the reference takes it.
worker::Request RunRequestFor(const RunJob& job) {
  worker::Request request;
  ToProto(job.problem, request.mutable_run()->mutable_problem());
  for (const int64_t bytes : job.tensors.buffer_bytes())
    request.mutable_run()->add_buffer_bytes(bytes);
  return request;
}

absl::StatusOr<worker::Reply> CallWithTensors(const RunJob& job, ManagedDevice& device,
                                              const worker::Request& request,
                                              std::chrono::nanoseconds timeout) {
  Supervisor& supervisor = device.supervisor();
  return supervisor.Judge([&]() -> absl::StatusOr<WorkerOutcome> {
    if (job.abandoned) return absl::CancelledError("the caller is gone");
    return supervisor.Call(request, timeout, job.tensors.fd(),
                           [&job] { return job.abandoned.load(); });
  });
}

absl::Status RunOnReference(const RunJob& job, ManagedDevice& device) {
  constexpr double kNsPerFlop = 100;
  const std::chrono::nanoseconds timeout(
      SaturatingRound(std::min(job.problem.inference().flops * kNsPerFlop, 1e15)));
  KJ_ASSIGN_OR_RETURN(const worker::Reply reply,
                      CallWithTensors(job, device, RunRequestFor(job),
                                      timeout + kHousekeepingTimeout + HandlingTime(job.problem)));
  if (reply.failure() == v1::FAILURE_NONE) return absl::OkStatus();
  return Error(absl::StatusCode::kInternal, "the reference ", reply.reason());
}

}  // namespace

absl::StatusOr<std::shared_ptr<RunJob>> Runner::Admit(CheckedProblem problem,
                                                      Constraints constraints, std::string kernel,
                                                      std::vector<int64_t> buffer_bytes) const {
  KJ_RETURN_IF_ERROR(CheckHostBuffers(problem, buffer_bytes));
  KJ_ASSIGN_OR_RETURN(std::vector<ManagedDevice*> devices,
                      dispatcher_.DevicesFor(constraints.placements));
  constraints.placements.clear();
  for (const ManagedDevice* device : devices)
    constraints.placements.push_back({.device = device->name()});
  KJ_ASSIGN_OR_RETURN(SharedTensors tensors,
                      SharedTensors::Create(problem, std::move(buffer_bytes), memory_));
  auto job = std::make_shared<RunJob>(std::move(problem), std::move(constraints), std::move(kernel),
                                      std::move(devices), std::move(tensors));
  KJ_RETURN_IF_ERROR(Choose(*job, /*note_demand=*/true).status());
  return job;
}

absl::StatusOr<Candidate> Runner::Choose(const RunJob& job, bool note_demand) const {
  KJ_ASSIGN_OR_RETURN(const Answer answer,
                      dispatcher_.Rank(job.problem, job.constraints,
                                       {.detail = Detail::kAll, .note_demand = note_demand}));
  const RankedList& list = answer.list;
  if (!job.kernel.empty()) KJ_RETURN_IF_ERROR(CheckNamedKernel(list, job.kernel));
  for (const Candidate& candidate : list.candidates) {
    if ((job.kernel.empty() || candidate.name == job.kernel) &&
        std::ranges::count(job.tried, std::pair(candidate.device, candidate.impl_id)) == 0) {
      return candidate;
    }
  }
  if (job.kernel.empty()) {
    if (std::optional<Candidate> reference =
            LastResort(job.problem, job.constraints.requirements, list))
      return *std::move(reference);
  }
  return absl::NotFoundError(list.candidates.empty() ? list.no_kernel : job.last_failure);
}

void Runner::Start(const std::shared_ptr<RunJob>& job, const Done& done) const {
  Continue(job, nullptr, done);
}

// `here` is the device whose queue is running this, if any.
void Runner::Continue(const std::shared_ptr<RunJob>& job, const ManagedDevice* here,
                      const Done& done) const {
  while (!job->abandoned) {
    absl::StatusOr<Candidate> candidate = Choose(*job, /*note_demand=*/false);
    if (!candidate.ok()) {
      done(candidate);
      return;
    }
    ManagedDevice* device =
        *std::ranges::find(job->devices, candidate->device, &ManagedDevice::name);
    if (device != here) {
      const absl::Status queued =
          device->queue().SubmitUrgent([this, job, device, done] { Continue(job, device, done); });
      if (!queued.ok()) done(queued);
      return;
    }
    const absl::StatusOr<bool> succeeded = Attempt(*job, *candidate, *device);
    if (succeeded.ok() && !*succeeded) continue;
    candidate->verified = true;
    done(succeeded.ok() ? candidate : succeeded.status());
    return;
  }
}

absl::StatusOr<bool> Runner::Attempt(RunJob& job, const Candidate& candidate,
                                     ManagedDevice& device) const {
  job.tried.emplace_back(candidate.device, candidate.impl_id);
  if (IsLastResort(candidate)) {
    KJ_RETURN_IF_ERROR(RunOnReference(job, device));
    return true;
  }
  const std::shared_ptr<const Catalogue> catalogue = device.catalogue();
  const KernelInfo* kernel = catalogue->Find(candidate.impl_id);
  if (kernel == nullptr) return false;
  KJ_ASSIGN_OR_RETURN(const std::string quarantine, device.EnsureChecked(*kernel, job.problem));
  if (!quarantine.empty()) return false;

  KJ_ASSIGN_OR_RETURN(const MemoryBudget::Reservation workspace,
                      memory_.Reserve(candidate.workspace_bytes));
  worker::Request request = RunRequestFor(job);
  ToProto(kernel->id, request.mutable_run()->mutable_kernel());
  KJ_ASSIGN_OR_RETURN(
      const worker::Reply verdict,
      CallWithTensors(job, device, request, device.TimeoutFor(*kernel, job.problem)));
  if (verdict.failure() == v1::FAILURE_NONE) return true;
  job.last_failure = absl::StrCat(kernel->name, " failed: ", verdict.reason());
  device.RecordFailure(*kernel, job.problem, verdict);
  return false;
}

}  // namespace kjudge
