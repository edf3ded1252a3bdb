#include "server/running/runner.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "kernels/core/selection.h"
#include "server/running/attempt.h"

namespace kjudge {
namespace {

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

// A lock file still serves on a machine that has gained a device.
void KeepLockedClasses(const JobPick& locked, std::vector<ManagedDevice*>& devices) {
  const auto unknown = [&](const ManagedDevice* device) {
    return !absl::StrContains(absl::StrCat("+", locked.key.hardware, "+"),
                              absl::StrCat("+", device->catalogue()->class_name(), "+"));
  };
  if (!std::ranges::all_of(devices, unknown)) std::erase_if(devices, unknown);
}

bool IsAllowedBy(const RunOrder& order, const Candidate& candidate) {
  if (order.impl_id) return candidate.impl_id == order.impl_id;
  return order.kernel.empty() || candidate.name == order.kernel;
}

// Whether the ranking has what the run must use, or anything if it may use any.
bool HasWantedKernel(const RunOrder& order, const Answer& ranked) {
  const auto& candidates = ranked.list.candidates;
  if (order.impl_id || !order.kernel.empty())
    return std::ranges::any_of(candidates, std::bind_front(IsAllowedBy, std::cref(order)));
  return !candidates.empty() &&
         (ranked.job_pick == nullptr || candidates[0].impl_id == ranked.job_pick->kernel);
}

// A full or busy device is no reason for a rank to differ from the others, or a run from the last.
bool MayStandIn(const RunTask& task, const Candidate& candidate) {
  const bool bound =
      task.ranked.job_pick != nullptr || task.order.constraints.requirements.deterministic;
  return !bound || task.device_error.ok() || candidate.impl_id == task.tried.back().second;
}

bool IsLeft(const RunTask& task, const Candidate& candidate) {
  return std::ranges::count(task.devices_out, candidate.device) == 0 &&
         std::ranges::count(task.tried, std::pair(candidate.device, candidate.impl_id)) == 0;
}

// The operands say where their buffers are, so that ranking prices the moves.
CheckedProblem WithResidency(const CheckedProblem& problem, const PlacedTensors& tensors) {
  std::vector<Operand> inputs = problem.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const ManagedDevice* holder = tensors.HolderOf(i)) inputs[i].device = holder->name();
  }
  return problem.WithInputs(std::move(inputs));
}

void Finish(RunTask& task, const Runner::Done& done, const absl::StatusOr<Candidate>& ran) {
  // So that the caller's next request finds the memory free, and the queue as short as it is.
  task.tensors = {};
  task.queued.reset();
  done(ran);
}

// Finishes the run once its output is in the caller's buffer, which may be on another device.
absl::Status Deliver(const std::shared_ptr<RunTask>& task, const Candidate& ran,
                     const ManagedDevice* here, const Runner::Done& done) {
  ManagedDevice* home = task->tensors.output_holder();
  if (home == nullptr || home == here) {
    Finish(*task, done, ran);
    return absl::OkStatus();
  }
  return home->queue().SubmitUrgent([task, done, ran] {
    const absl::Status delivered = task->tensors.DeliverOutput();
    delivered.ok() ? Finish(*task, done, ran) : Finish(*task, done, delivered);
  });
}

}  // namespace

absl::StatusOr<std::shared_ptr<RunTask>> Runner::Admit(RunOrder order,
                                                       PlacedTensors tensors) const {
  KJ_RETURN_IF_ERROR(tensors.CheckAlive());
  order.problem = WithResidency(order.problem, tensors);
  std::vector<Placement>& placements = order.constraints.placements;
  if (const ManagedDevice* home = tensors.output_holder(); home != nullptr && placements.empty())
    placements.push_back({.device = home->name()});
  if (placements.empty() && !order.job.name.empty() && !order.locked)
    placements = dispatcher_.job_placements();
  KJ_ASSIGN_OR_RETURN(std::vector<ManagedDevice*> devices, dispatcher_.DevicesFor(placements));
  if (order.locked && placements.empty()) KeepLockedClasses(*order.locked, devices);
  placements.clear();
  for (const ManagedDevice* device : devices) placements.push_back({.device = device->name()});
  auto task = std::make_shared<RunTask>(std::move(order), std::move(devices), std::move(tensors));
  KJ_RETURN_IF_ERROR(RankFor(*task, nullptr));
  demand_.QueueTuning(task->ranked);
  KJ_RETURN_IF_ERROR(Choose(*task, nullptr).status());
  return task;
}

absl::Status Runner::RankFor(RunTask& task, const ManagedDevice* here) const {
  const RunOrder& order = task.order;
  const ManagedDevice* home = task.tensors.output_holder();
  const auto rank = [&](bool weighs_load) {
    return dispatcher_.Rank(
        order.problem, order.constraints, order.job, Detail::kAll,
        ForRun{weighs_load, here, home == nullptr ? absl::string_view() : home->name()});
  };
  if (!order.constraints.requirements.deterministic) {
    KJ_ASSIGN_OR_RETURN(task.ranked, rank(/*weighs_load=*/true));
    if (HasWantedKernel(order, task.ranked)) return absl::OkStatus();
  }
  // Memory may have been freed since it was reported, so the devices themselves get the last word.
  KJ_ASSIGN_OR_RETURN(task.ranked, rank(/*weighs_load=*/false));
  return absl::OkStatus();
}

absl::StatusOr<Candidate> Runner::Choose(RunTask& task, const ManagedDevice* here) const {
  const RunOrder& order = task.order;
  if (!dispatcher_.IsCurrent(task.ranked)) KJ_RETURN_IF_ERROR(RankFor(task, here));
  const RankedList& list = task.ranked.list;
  if (order.locked) KJ_RETURN_IF_ERROR(CheckLocked(*order.locked, task, list));
  if (order.impl_id) {
    KJ_ASSIGN_OR_RETURN(task.order.kernel, NameOfKernel(order.problem, list, *order.impl_id));
  }
  if (!order.kernel.empty()) KJ_RETURN_IF_ERROR(CheckNamedKernel(list, order.kernel));
  for (const Candidate& candidate : list.candidates) {
    if (!IsAllowedBy(order, candidate) || !IsLeft(task, candidate)) continue;
    if (MayStandIn(task, candidate)) return candidate;
  }
  KJ_RETURN_IF_ERROR(task.device_error);
  if (order.kernel.empty()) {
    if (std::optional<Candidate> reference =
            LastResort(order.problem, order.constraints.requirements, list))
      return *std::move(reference);
  }
  return absl::NotFoundError(list.candidates.empty() ? list.no_kernel : task.last_failure);
}

void Runner::Start(const TaskPtr& task, const Done& done) const {
  // The queues may have changed while the inputs came.
  const absl::Status ranked = task->devices.size() > 1 ? RankFor(*task, nullptr) : absl::OkStatus();
  ranked.ok() ? Continue(task, nullptr, done) : Finish(*task, done, ranked);
}

void Runner::Continue(const TaskPtr& task, const ManagedDevice* here, const Done& done) const {
  const Outcome outcome = TryCandidates(*task, here);
  absl::Status status;
  if (const auto* ran = std::get_if<Ran>(&outcome)) {
    status = Deliver(task, ran->kernel, here, done);
  } else if (const auto* next = std::get_if<NeedsDevice>(&outcome)) {
    task->queued = next->device->hardware().Enqueue(next->expected_ns);
    status = next->device->queue().SubmitUrgent(
        [this, task, device = next->device, done] { Continue(task, device, done); });
  } else if (const auto* inputs = std::get_if<NeedsInputsFrom>(&outcome)) {
    status = Fetch(task, *inputs->holder, done);
  } else {
    status = std::get<Failed>(outcome).why;
  }
  if (!status.ok()) Finish(*task, done, status);
}

Runner::Outcome Runner::TryCandidates(RunTask& task, const ManagedDevice* here) const {
  while (!task.abandoned) {
    absl::StatusOr<Candidate> candidate = Choose(task, here);
    if (!candidate.ok()) return Failed{candidate.status()};
    ManagedDevice& device =
        **std::ranges::find(task.devices, candidate->device, &ManagedDevice::name);
    if (ManagedDevice* holder = task.tensors.NextToFetchFrom(device))
      return NeedsInputsFrom{holder};
    if (&device != here) {
      return NeedsDevice{&device,
                         SaturatingAdd(SaturatingAdd(candidate->kernel_ns, candidate->layout_ns),
                                       candidate->transfer_ns)};
    }
    const absl::StatusOr<Attempted> attempted = Attempt(task, *candidate, device, memory_);
    if (!attempted.ok()) {
      if (absl::Status alive = task.tensors.CheckAlive(); !alive.ok()) return Failed{alive};
      task.devices_out.push_back(device.name());
      task.device_error.Update(Located(attempted.status(), device.name()));
    } else if (*attempted == Attempted::kFilledOutput) {
      candidate->verified = true;
      demand_.CountPick(task.ranked, *candidate);
      return Ran{*std::move(candidate)};
    }
  }
  return Failed{absl::CancelledError("the caller is gone")};
}

absl::Status Runner::Fetch(const TaskPtr& task, ManagedDevice& holder, const Done& done) const {
  return holder.queue().SubmitUrgent([this, task, &holder, done] {
    if (const absl::Status fetched = task->tensors.FetchFrom(holder, memory_); !fetched.ok()) {
      Finish(*task, done, fetched);
    } else {
      Continue(task, &holder, done);
    }
  });
}

}  // namespace kjudge
