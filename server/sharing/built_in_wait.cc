#include "server/sharing/built_in_wait.h"

#include <algorithm>

#include "kernels/base/status.h"
#include "server/dispatch/worth_tuning.h"

namespace kjudge {

void BuiltInWait::Advance() {
  absl::StatusOr<Standing> standing = choice().Consider();
  if (!standing.ok()) {
    End(standing.status());
    return;
  }
  const absl::StatusOr<Next> next = StepFrom(*standing);
  TakeStep(next, *std::move(standing));
}

absl::StatusOr<Wait::Next> BuiltInWait::StepFrom(const Standing& standing) {
  if (standing.decided) return Next::kPick;
  KJ_ASSIGN_OR_RETURN(const Targets targets,
                      tuner_.parts().dispatcher.TargetsFor(choice().ask().constraints.placements));
  if (state_ == State::kArrived) {
    state_ = State::kTuning;
    if (IsInTime()) KJ_RETURN_IF_ERROR(StartTuning(targets, standing.answer.list));
  }
  if (state_ == State::kChecking || (state_ == State::kTuning && runs_left_ > 0 && IsInTime()))
    return Next::kReviewLater;
  return CheckIfUnverified(targets, standing.answer.list.candidates[0]);
}

absl::Status BuiltInWait::StartTuning(const Targets& targets, const RankedList& list) {
  for (const Target& target : targets) {
    const auto untimed = [&](const Candidate& candidate) {
      return candidate.device == target.name && candidate.evidence != Evidence::kMeasured &&
             target.device->catalogue()->Find(candidate.impl_id) != nullptr;
    };
    if (target.device == nullptr || std::ranges::none_of(list.candidates, untimed) ||
        !IsWorthTuning(list, target.name) || IsConfident(*BestOn(list, target.name)))
      continue;
    KJ_RETURN_IF_ERROR(tuner_.Submit(*target.device,
                                     {choice().ask().problem.Canonical(), choice().requirements()},
                                     0, Share(this)));
    ++runs_left_;
    NoteTimed();
  }
  return absl::OkStatus();
}

// A run that failed leaves the estimates to decide.
void BuiltInWait::OnTuned(const absl::StatusOr<int>& /*timed*/) {
  loop_.Post([self = Share(this)] {
    --self->runs_left_;
    self->Review();
  });
}

absl::StatusOr<Wait::Next> BuiltInWait::CheckIfUnverified(const Targets& targets,
                                                          const Candidate& best) {
  const auto* target = std::ranges::find(targets, best.device, &Target::name);
  ManagedDevice* device = target == targets.end() ? nullptr : target->device;
  const std::shared_ptr<const Catalogue> own = device == nullptr ? nullptr : device->catalogue();
  const KernelInfo* kernel = own == nullptr ? nullptr : own->Find(best.impl_id);
  // A kernel that only the caller has is the caller's to check.
  if (best.verified || kernel == nullptr || best.impl_id == passed_) return Next::kPick;
  KJ_RETURN_IF_ERROR(device->queue().SubmitUrgent([self = Share(this), device, info = *kernel] {
    const absl::StatusOr<std::string> refusal =
        device->EnsureChecked(info, self->choice().ask().problem);
    self->loop_.Post([self, refusal, device, id = info.id] {
      if (refusal.ok() && refusal->empty()) self->passed_ = id;
      self->OnChecked(Located(refusal.status(), device->name()));
    });
  }));
  state_ = State::kChecking;
  return Next::kReviewLater;
}

void BuiltInWait::OnChecked(const absl::Status& checked) {
  if (state_ != State::kChecking) return;
  state_ = State::kChecked;
  checked.ok() ? Review() : End(checked);
}

}  // namespace kjudge
