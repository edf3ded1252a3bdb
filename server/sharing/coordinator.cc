#include "server/sharing/coordinator.h"

#include <algorithm>
#include <ctime>

#include "kernels/base/status.h"
#include "server/dispatch/worth_tuning.h"

namespace kjudge {

// Brings the end of a tuning run back to the loop.
class Coordinator::DeviceWork final : public TuneWaiter {
 public:
  DeviceWork(Coordinator& owner, WaiterPtr waiter) : owner_(owner), waiter_(std::move(waiter)) {}

  bool abandoned() const override { return waiter_->chooser->abandoned(); }
  void OnProgress(const std::string& /*kernel*/, int /*steps*/) override {}
  // A run that failed leaves the estimates to decide.
  void OnTuned(const absl::StatusOr<int>& /*timed*/) override {
    owner_.loop_.Post([&owner = owner_, waiter = waiter_] {
      --waiter->tuning_runs_left;
      owner.Review(waiter);
    });
  }

 private:
  Coordinator& owner_;
  WaiterPtr waiter_;
};

Coordinator::Coordinator(const Parts& parts)
    : parts_(parts),
      jobs_(parts.ledger, parts.job_time_to_live),
      leases_(parts.ledger, parts.lease_timeout,
              [this](const WaiterPtr& waiter, const absl::Status& why) { Dismiss(waiter, why); }),
      next_sweep_(Clock::now() + jobs_.period()),
      loop_([this] { return OnTimer(); }) {}

void Coordinator::Request(std::function<absl::Status()> work, Done done) {
  if (loop_.backlog() >= kMaxWaiters) {
    done(Error(absl::StatusCode::kResourceExhausted, "the daemon is at its limit of ", kMaxWaiters,
               " waiting calls; try again"));
    return;
  }
  loop_.Post([this, work = std::move(work), done = std::move(done)] {
    done(stopping_ ? StoppingError() : work());
  });
}

void Coordinator::Choose(Ask ask, std::shared_ptr<Chooser> chooser) {
  auto admit = [this, ask = std::move(ask), chooser]() mutable {
    return Admit(std::move(ask), chooser);
  };
  Request(std::move(admit), [chooser = std::move(chooser)](const absl::Status& status) {
    if (!status.ok()) chooser->OnChosen(status);
  });
}

absl::Status Coordinator::Admit(Ask ask, const std::shared_ptr<Chooser>& chooser) {
  if (waiters_.size() >= kMaxWaiters) {
    return Error(absl::StatusCode::kResourceExhausted, "the daemon is at its limit of ",
                 kMaxWaiters, " callers waiting for a pick; try again");
  }
  if (chooser->abandoned()) return absl::CancelledError("the caller is gone");
  KJ_ASSIGN_OR_RETURN(Choice choice,
                      Choice::Open(std::move(ask), parts_.dispatcher, parts_.ledger));
  const auto waiter = std::make_shared<Waiter>(Waiter{std::move(choice), chooser});
  const Ask& asked = waiter->choice.ask();
  waiter->attendance = jobs_.Attend(asked.job.name);
  waiter->deadline = Clock::now() + asked.wait;
  waiter->place = waiters_.insert(waiters_.end(), waiter);
  waiter->claim = {.device = asked.device_uuid, .within = asked.within_lease};
  waiter->can_tune = asked.can_tune;
  by_chooser_[chooser.get()] = waiter;
  Review(waiter);
  return absl::OkStatus();
}

void Coordinator::Leave(std::shared_ptr<Chooser> chooser) {
  loop_.Post([this, chooser = std::move(chooser)] {
    const auto found = by_chooser_.find(chooser.get());
    if (found == by_chooser_.end()) return;
    const WaiterPtr waiter = found->second;
    leases_.Lose(waiter, Failure::kCrash);
    Dismiss(waiter, absl::CancelledError("the caller is gone"));
  });
}

void Coordinator::Stop() {
  loop_.Post([this] {
    stopping_ = true;
    while (!waiters_.empty()) Dismiss(WaiterPtr(waiters_.front()), StoppingError());
  });
}

void Coordinator::DeleteJob(std::string job, Done done) {
  Request([this, job = std::move(job)] { return jobs_.Delete(job); }, std::move(done));
}

Coordinator::Clock::time_point Coordinator::OnTimer() {
  if (Clock::now() >= next_review_) {
    next_review_ = Clock::time_point::max();
    for (const WaiterPtr& waiter : std::vector(waiters_.begin(), waiters_.end())) {
      if (Clock::now() >= waiter->next_review) Review(waiter);
      if (!waiter->dismissed && waiter->lease.fence == 0 && !waiter->chooser->abandoned()) {
        next_review_ = std::min(next_review_, waiter->next_review);
      }
    }
  }
  if (Clock::now() >= next_sweep_) {
    jobs_.Sweep(std::time(nullptr));
    next_sweep_ = Clock::now() + jobs_.period();
  }
  WatchOtherDaemons();
  while (leases_.TakeEnded()) ReviewUnblocked();
  return std::min({next_review_, next_sweep_,
                   leases_.WaitsOnOtherDaemons() ? next_look_ : Clock::time_point::max()});
}

// Their results arrive through the index.
void Coordinator::WatchOtherDaemons() {
  constexpr std::chrono::milliseconds kPeriod{20};
  if (Clock::now() < next_look_ || !leases_.WaitsOnOtherDaemons()) return;
  const uint64_t generation = parts_.ledger.Read().generation;
  if (std::exchange(reviewed_generation_, generation) != generation) ReviewUnblocked();
  next_look_ = Clock::now() + kPeriod;
}

void Coordinator::ReviewUnblocked() {
  for (const WaiterPtr& waiter : std::vector(waiters_.begin(), waiters_.end())) {
    if (waiter->choice.contest() != nullptr && !leases_.IsBeingTuned(*waiter)) {
      Review(waiter);
    }
  }
}

void Coordinator::Review(const WaiterPtr& waiter) {
  constexpr std::chrono::seconds kHeartbeat{1};
  if (waiter->dismissed || waiter->lease.fence != 0 || waiter->chooser->abandoned()) return;
  absl::StatusOr<Choice::Standing> standing = waiter->choice.Consider();
  absl::StatusOr<bool> waits = false;
  if (!standing.ok()) {
    waits = standing.status();
  } else if (waiter->choice.contest() != nullptr) {
    waits = AwaitsLease(waiter, *standing);
  } else if (!standing->decided) {
    waits = AwaitsDevice(waiter, standing->answer.list);
  }
  if (waits.ok() && !*waits) {
    if (!parts_.dispatcher.IsCurrent(standing->answer) && waiter->choice.contest() != nullptr) {
      standing = waiter->choice.Consider();  // With what the last lease found.
    }
    Dismiss(waiter,
            standing.ok() ? waiter->choice.Conclude(*std::move(standing)) : standing.status());
  } else if (!waits.ok()) {
    Dismiss(waiter, waits.status());
  } else if (const Clock::time_point now = Clock::now(); waiter->lease.fence == 0) {
    if (now >= waiter->next_review) {
      waiter->chooser->OnWaiting();
      waiter->next_review =
          now < waiter->deadline ? std::min(now + kHeartbeat, waiter->deadline) : now + kHeartbeat;
    }
    next_review_ = std::min(next_review_, waiter->next_review);
  }
}

absl::StatusOr<bool> Coordinator::AwaitsLease(const WaiterPtr& waiter,
                                              const Choice::Standing& standing) {
  const RankedList& list = standing.answer.list;
  if (standing.decided && (!waiter->can_tune || list.candidates[0].cleared())) return false;
  // Only a newcomer retakes: those that waited for a timing are what disturbed it.
  const bool newcomer = waiter->claim.contest.empty() && waiter->can_tune;
  const Errand undecided = newcomer ? Errand::kRetakeAsWell : Errand::kFillGaps;
  waiter->errand = standing.decided ? Errand::kCheckPick : undecided;
  waiter->claim.contest = waiter->choice.contest()->Key(waiter->errand);
  return leases_.Attend(waiter, list);
}

absl::StatusOr<bool> Coordinator::AwaitsDevice(const WaiterPtr& waiter, const RankedList& list) {
  const Ask& ask = waiter->choice.ask();
  KJ_ASSIGN_OR_RETURN(const Targets targets,
                      parts_.dispatcher.TargetsFor(ask.constraints.placements));
  const bool in_time = Clock::now() < waiter->deadline;
  const bool start = in_time && !std::exchange(waiter->tuning_started, true);
  for (const Target& target : targets) {
    const auto untimed = [&](const Candidate& candidate) {
      return candidate.device == target.name && candidate.evidence != Evidence::kMeasured &&
             target.device->catalogue()->Find(candidate.impl_id) != nullptr;
    };
    if (!start || target.device == nullptr || std::ranges::none_of(list.candidates, untimed) ||
        !IsWorthTuning(list, target.name) || IsConfident(*BestOn(list, target.name)))
      continue;
    KJ_RETURN_IF_ERROR(parts_.tuner.Submit(*target.device,
                                           {ask.problem.Canonical(), waiter->choice.requirements()},
                                           0, std::make_shared<DeviceWork>(*this, waiter)));
    ++waiter->tuning_runs_left;
  }
  if ((in_time && waiter->tuning_runs_left > 0) || waiter->checking) return true;

  // A kernel that only the caller has is the caller's to check.
  const Candidate& best = list.candidates[0];
  const auto* target = std::ranges::find(targets, best.device, &Target::name);
  ManagedDevice* device = target == targets.end() ? nullptr : target->device;
  const std::shared_ptr<const Catalogue> own = device == nullptr ? nullptr : device->catalogue();
  const KernelInfo* kernel = own == nullptr ? nullptr : own->Find(best.impl_id);
  if (best.verified || kernel == nullptr) return false;
  KJ_RETURN_IF_ERROR(device->queue().SubmitUrgent([this, waiter, device, info = *kernel] {
    const absl::Status checked =
        Located(device->EnsureChecked(info, waiter->choice.ask().problem).status(), device->name());
    loop_.Post([this, waiter, checked] {
      waiter->checking = false;
      checked.ok() ? Review(waiter) : Dismiss(waiter, checked);
    });
  }));
  waiter->checking = true;
  return true;
}

void Coordinator::Dismiss(const WaiterPtr& waiter, const absl::StatusOr<Answer>& answer) {
  if (std::exchange(waiter->dismissed, true)) return;
  leases_.Release(*waiter);
  waiter->chooser->OnChosen(answer);
  by_chooser_.erase(waiter->chooser.get());
  waiters_.erase(waiter->place);
}

void Coordinator::RenewLease(uint64_t fence, std::string variant, Done done) {
  Request([this, fence, variant = std::move(variant)] { return leases_.Renew(fence, variant); },
          std::move(done));
}

void Coordinator::EndLease(uint64_t fence, std::vector<VariantResult> results, Done done) {
  auto end = [this, fence, results = std::move(results)]() mutable -> absl::Status {
    KJ_ASSIGN_OR_RETURN(const WaiterPtr holder, leases_.End(fence, std::move(results)));
    Review(holder);
    return absl::OkStatus();
  };
  Request(std::move(end), std::move(done));
}

}  // namespace kjudge
