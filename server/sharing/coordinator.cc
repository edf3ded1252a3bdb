#include "server/sharing/coordinator.h"

#include <algorithm>
#include <ctime>

#include "kernels/core/status.h"
#include "kernels/core/text.h"
#include "server/log.h"

namespace kjudge {

struct Coordinator::Waiter {
  Choice choice;
  std::shared_ptr<Chooser> chooser;
  JobKeeper::Attendance attendance;
  Clock::time_point deadline;
  std::list<WaiterPtr>::iterator place;
  Clock::time_point next_review;
  bool dismissed = false;

  // For an external op.
  LeaseTable::Claim claim;
  bool can_tune = false;
  LeaseOrder lease;                    // Its fence is 0 unless it holds one.
  const KernelInfo* trying = nullptr;  // The variant that it is running under that.

  // For a built-in op.
  bool tuning_started = false;
  int tuning_runs_left = 0;
  bool checking = false;
};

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
      // From the clock, so that a restarted daemon's fences are above its earlier ones.
      leases_(
          std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count()),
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
  if (const Contest* contest = waiter->choice.contest()) {
    waiter->claim = {contest->Key(), asked.device_uuid, asked.within_lease};
    waiter->can_tune = asked.can_tune;
  }
  by_chooser_[chooser.get()] = waiter;
  Review(waiter);
  return absl::OkStatus();
}

void Coordinator::Leave(std::shared_ptr<Chooser> chooser) {
  loop_.Post([this, chooser = std::move(chooser)] {
    const auto found = by_chooser_.find(chooser.get());
    if (found == by_chooser_.end()) return;
    const WaiterPtr waiter = found->second;
    if (waiter->lease.fence != 0) LoseLease(waiter, Failure::kCrash);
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
  while (std::exchange(lease_ended_, false)) ReviewUnblocked();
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
  return lease_ended_ ? Clock::now() : std::min(next_review_, next_sweep_);
}

void Coordinator::ReviewUnblocked() {
  for (const WaiterPtr& waiter : std::vector(waiters_.begin(), waiters_.end())) {
    if (waiter->choice.contest() != nullptr && leases_.HolderOf(waiter->claim.contest) == 0) {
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
  } else if (!standing->decided) {
    waits = waiter->choice.contest() != nullptr ? AwaitsClient(waiter)
                                                : AwaitsDevice(waiter, standing->answer.list);
  }
  if (waits.ok() && !*waits) {
    if (!parts_.dispatcher.IsCurrent(standing->answer) && waiter->choice.contest() != nullptr) {
      standing = waiter->choice.Consider();  // A lapsed lease may have failed a variant.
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

absl::StatusOr<bool> Coordinator::AwaitsClient(const WaiterPtr& waiter) {
  // A lease may have been lost only because a variant is slow, so its successor gets longer.
  constexpr int kTermsAfterALoss = 10;
  const Contest& contest = *waiter->choice.contest();
  const Clock::time_point now = Clock::now();
  if (now >= waiter->deadline) return false;
  leases_.Renew(waiter->claim.within, now);  // Waiting here is not its holder's fault.
  for (;;) {
    KJ_ASSIGN_OR_RETURN(LeaseOrder order, contest.Plan(parts_.ledger.Read().index));
    if (order.entrants.empty()) return false;
    const uint64_t in_the_way = waiter->can_tune ? leases_.InTheWayOf(waiter->claim)
                                                 : leases_.HolderOf(waiter->claim.contest);
    if (leases_.HasLapsed(in_the_way, now)) {
      const WaiterPtr holder = holders_.at(in_the_way);
      LoseLease(holder, Failure::kHang);
      Dismiss(holder, absl::AbortedError("the lease lapsed, and another caller has taken over"));
      continue;
    }
    if (in_the_way != 0 || !waiter->can_tune) return in_the_way != 0;
    const bool after_loss = parts_.ledger.Read().index.sharing().HasLostLeaseOn(
        contest.catalogue->class_name(), contest.problem);
    order.fence = leases_.Grant(waiter->claim, Clock::now(),
                                parts_.lease_timeout * (after_loss ? kTermsAfterALoss : 1));
    holders_[order.fence] = waiter;
    waiter->lease = std::move(order);
    waiter->chooser->OnLease(waiter->lease);
    return true;
  }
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
    if (!start || target.device == nullptr || std::ranges::none_of(list.candidates, untimed))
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
    const absl::Status checked = device->EnsureChecked(info, waiter->choice.ask().problem).status();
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
  ReleaseLease(*waiter);
  waiter->chooser->OnChosen(answer);
  by_chooser_.erase(waiter->chooser.get());
  waiters_.erase(waiter->place);
}

absl::StatusOr<Coordinator::WaiterPtr> Coordinator::HolderOf(uint64_t fence) const {
  const auto found = holders_.find(fence);
  if (found != holders_.end()) return found->second;
  return Error(absl::StatusCode::kAborted, "lease ", fence,
               " is over, so nothing was changed; ask for the pick again");
}

void Coordinator::RenewLease(uint64_t fence, std::string variant, Done done) {
  const auto renew = [this, fence, variant = std::move(variant)]() -> absl::Status {
    KJ_ASSIGN_OR_RETURN(const WaiterPtr holder, HolderOf(fence));
    const KernelInfo* next = nullptr;
    if (!variant.empty()) {
      KJ_ASSIGN_OR_RETURN(next, holder->choice.contest()->Variant(variant));
    }
    holder->trying = next;
    leases_.Renew(fence, Clock::now());
    return absl::OkStatus();
  };
  Request(renew, std::move(done));
}

void Coordinator::EndLease(uint64_t fence, std::vector<VariantResult> results, Done done) {
  auto end = [this, fence, results = std::move(results)]() mutable -> absl::Status {
    KJ_ASSIGN_OR_RETURN(const WaiterPtr holder, HolderOf(fence));
    if (!results.empty()) return TakeResults(holder, std::move(results));
    Dismiss(holder, absl::AbortedError("the lease was given up"));
    return absl::OkStatus();
  };
  Request(std::move(end), std::move(done));
}

absl::Status Coordinator::TakeResults(const WaiterPtr& holder, std::vector<VariantResult> results) {
  const Contest& contest = *holder->choice.contest();
  const std::string& host = holder->choice.ask().host;
  holder->trying = nullptr;
  KJ_ASSIGN_OR_RETURN(
      std::vector<Change> changes,
      contest.ResultChanges(parts_.ledger.Read().index, holder->lease, host, std::move(results)));
  // Held in memory on a full disk, or every rank would tune in turn.
  parts_.ledger.WriteOrHold(std::move(changes)).IgnoreError();
  ++runs_;
  LogInfo(absl::StrCat("a client on ", host, " tuned ", contest.problem));
  holder->can_tune = false;  // One lease for each call, whatever it left unreported.
  ReleaseLease(*holder);
  Review(holder);
  return absl::OkStatus();
}

void Coordinator::LoseLease(const WaiterPtr& holder, Failure how) {
  const Contest& contest = *holder->choice.contest();
  const std::string& host = holder->choice.ask().host;
  const KernelInfo* variant = holder->trying;
  LogWarning(absl::StrCat("a client on ", host, " lost its lease on ", contest.problem,
                          variant == nullptr ? "" : " while running " + variant->name));
  if (variant != nullptr) {
    std::vector<Change> changes =
        contest.LossChanges(parts_.ledger.Read().index, *variant, host, how);
    parts_.ledger.WriteOrHold(std::move(changes)).IgnoreError();
  }
  ReleaseLease(*holder);
}

void Coordinator::ReleaseLease(Waiter& holder) {
  const uint64_t fence = std::exchange(holder.lease, {}).fence;
  if (fence == 0) return;
  holder.trying = nullptr;
  leases_.Release(fence);
  holders_.erase(fence);
  lease_ended_ = true;
}

}  // namespace kjudge
