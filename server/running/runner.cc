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

// Whether the ranking has what the run must use, or anything if it may use any.
bool HasWantedKernel(const RunOrder& order, const Answer& ranked) {
  const auto& candidates = ranked.list.candidates;
  if (!order.kernel.empty())
    return std::ranges::count(candidates, order.kernel, &Candidate::name) > 0;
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
  KJ_RETURN_IF_ERROR(Choose(*task, nullptr).status());
  return task;
}

absl::Status Runner::RankFor(RunTask& task, const ManagedDevice* here) const {
  const RunOrder& order = task.order;
  const ManagedDevice* home = task.tensors.output_holder();
  RankOptions options{.detail = Detail::kAll,
                      .note_demand = !std::exchange(task.demand_noted, true),
                      .job = &order.job,
                      .to_run = !order.constraints.requirements.deterministic,
                      .at_head_of = here,
                      .output_device = home == nullptr ? absl::string_view() : home->name()};
  KJ_ASSIGN_OR_RETURN(task.ranked, dispatcher_.Rank(order.problem, order.constraints, options));
  if (!options.to_run || HasWantedKernel(order, task.ranked)) return absl::OkStatus();
  // Memory may have been freed since it was reported, so the devices themselves get the last word.
  options.to_run = false;
  KJ_ASSIGN_OR_RETURN(task.ranked, dispatcher_.Rank(order.problem, order.constraints, options));
  return absl::OkStatus();
}

absl::StatusOr<Candidate> Runner::Choose(RunTask& task, const ManagedDevice* here) const {
  const RunOrder& order = task.order;
  if (!dispatcher_.IsCurrent(task.ranked)) KJ_RETURN_IF_ERROR(RankFor(task, here));
  const RankedList& list = task.ranked.list;
  if (order.locked) KJ_RETURN_IF_ERROR(CheckLocked(*order.locked, task, list));
  if (!order.kernel.empty()) KJ_RETURN_IF_ERROR(CheckNamedKernel(list, order.kernel));
  for (const Candidate& candidate : list.candidates) {
    if ((!order.kernel.empty() && candidate.name != order.kernel) || !IsLeft(task, candidate))
      continue;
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
  const std::optional<absl::StatusOr<Candidate>> ran = Advance(task, here, done);
  if (!ran) return;
  ManagedDevice* home = task->tensors.output_holder();
  if (!ran->ok() || home == nullptr || home == here) {
    Finish(*task, done, *ran);
    return;
  }
  const absl::Status queued = home->queue().SubmitUrgent([task, done, ran = *ran] {
    const absl::Status delivered = task->tensors.DeliverOutput();
    Finish(*task, done, delivered.ok() ? ran : delivered);
  });
  if (!queued.ok()) Finish(*task, done, queued);
}

std::optional<absl::StatusOr<Candidate>> Runner::Advance(const TaskPtr& task,
                                                         const ManagedDevice* here,
                                                         const Done& done) const {
  using Outcome = std::optional<absl::StatusOr<Candidate>>;
  const auto moved = [](const absl::Status& queued) { return queued.ok() ? Outcome() : queued; };
  while (!task->abandoned) {
    absl::StatusOr<Candidate> candidate = Choose(*task, here);
    if (!candidate.ok()) return candidate;
    ManagedDevice& device =
        **std::ranges::find(task->devices, candidate->device, &ManagedDevice::name);
    if (ManagedDevice* holder = task->tensors.NextToFetchFrom(device))
      return moved(Fetch(task, *holder, done));
    if (&device != here) {
      task->queued = device.hardware().Enqueue(SaturatingAdd(
          SaturatingAdd(candidate->kernel_ns, candidate->layout_ns), candidate->transfer_ns));
      return moved(device.queue().SubmitUrgent(
          [this, task, &device, done] { Continue(task, &device, done); }));
    }
    const absl::StatusOr<bool> succeeded = Attempt(*task, *candidate, device, memory_);
    if (succeeded.value_or(false)) {
      candidate->verified = true;
      dispatcher_.CountPick(task->ranked, *candidate);
      return candidate;
    }
    if (succeeded.ok()) continue;
    if (absl::Status alive = task->tensors.CheckAlive(); !alive.ok()) return alive;
    task->devices_out.push_back(device.name());
    if (task->device_error.ok()) task->device_error = Located(succeeded.status(), device.name());
  }
  return absl::CancelledError("the caller is gone");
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
