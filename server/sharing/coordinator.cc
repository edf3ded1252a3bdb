#include "server/sharing/coordinator.h"

#include "kernels/base/status.h"
#include "server/sharing/built_in_wait.h"
#include "server/sharing/lease_wait.h"

namespace kjudge {
namespace {

absl::Status CallerGoneError() { return absl::CancelledError("the caller is gone"); }

}  // namespace

Coordinator::Coordinator(const Parts& parts)
    : parts_(parts),
      jobs_(parts.ledger, parts.job_time_to_live),
      meter_(parts.ledger),
      leases_(parts.ledger, {clerk_, planner_, ranker_}, parts.lease_timeout),
      clerk_(loop_, [this] { return jobs_.SweepIfDue(); }),
      planner_(loop_, Clock::time_point::max),
      ranker_(loop_, Clock::time_point::max),
      loop_([this] { return OnTimer(); }) {}

// The threads post to each other, so all are stopped before any is destroyed.
Coordinator::~Coordinator() {
  Stop();
  loop_.Finish();
  ranker_.Finish();
  planner_.Finish();
  clerk_.Finish();
}

void Coordinator::Request(std::function<absl::Status()> work, Done done) {
  if (loop_.backlog() + clerk_.backlog() + ranker_.backlog() >= kMaxWaiters) {
    done(Error(absl::StatusCode::kResourceExhausted, "the daemon is at its limit of ", kMaxWaiters,
               " waiting calls; try again"));
    return;
  }
  loop_.Post([this, work = std::move(work), done = std::move(done)] {
    if (const absl::Status status = stopping_ ? StoppingError() : work(); !status.ok())
      done(status);
  });
}

void Coordinator::Choose(Ask ask, const std::shared_ptr<Chooser>& chooser) {
  Request(
      [this, ask = std::move(ask), chooser]() mutable { return Admit(std::move(ask), chooser); },
      [chooser](const absl::Status& refusal) { chooser->OnChosen(refusal); });
}

absl::Status Coordinator::Admit(Ask ask, const std::shared_ptr<Chooser>& chooser) {
  if (waits_.size() >= kMaxWaiters) {
    return Error(absl::StatusCode::kResourceExhausted, "the daemon is at its limit of ",
                 kMaxWaiters, " callers waiting for a pick; try again");
  }
  if (chooser->abandoned()) return CallerGoneError();
  const bool is_large = ask.IsLarge();
  ranker_.DoIf(
      is_large,
      [this, ask = std::move(ask)]() mutable {
        return Choice::Open(std::move(ask), parts_.dispatcher, parts_.ledger);
      },
      [this, chooser](absl::StatusOr<Choice> choice) {
        if (MayGoOn(*chooser, choice.status()))
          Enrol(std::make_shared<Asker>(Asker{*std::move(choice), chooser}));
      });
  return absl::OkStatus();
}

bool Coordinator::MayGoOn(Chooser& chooser, const absl::Status& so_far) const {
  if (!stopping_ && so_far.ok()) return true;
  chooser.OnChosen(stopping_ ? StoppingError() : so_far);
  return false;
}

void Coordinator::Enrol(const std::shared_ptr<Asker>& asker) {
  asker->attendance = jobs_.Attend(asker->choice.ask().job.name);
  asker->deadline = Clock::now() + asker->choice.ask().wait;
  const uint64_t outlived = asker->choice.ask().outlived_lease;
  if (const absl::StatusOr<LeaseWait*> holder = LeaseWait::Holding(leases_, outlived); holder.ok())
    (*holder)->End(CallerGoneError());
  if (outlived != 0) clerk_.Post([this, asker] { leases_.records().Forgive(asker->choice); });
  // A job's expiry is waited for, or one rank might get its old pick and the next a new one.
  if (outlived == 0 && !jobs_.IsExpiring(asker->choice.ask().job.name) &&
      asker->choice.IsEnrolled()) {
    BeginWait(asker);
    return;
  }
  const auto enrol = [asker] {
    return asker->chooser->abandoned() ? CallerGoneError() : asker->choice.Enrol();
  };
  const auto begin = [this, asker](const absl::Status& enrolled) {
    if (MayGoOn(*asker->chooser, enrolled)) BeginWait(asker);
  };
  // One that is refused stores nothing.
  ranker_.DoIf(
      asker->choice.IsLarge(), [asker] { return asker->choice.Consider().status(); },
      [this, asker, enrol, begin](const absl::Status& considered) {
        if (MayGoOn(*asker->chooser, considered)) clerk_.Do(enrol, begin);
      });
}

void Coordinator::BeginWait(const AskerPtr& asker) {
  if (asker->chooser->abandoned()) return;  // Its Leave may have come already.
  Wait::Host& host = *this;
  std::shared_ptr<Wait> wait;
  if (asker->choice.contest() == nullptr) {
    wait = std::make_shared<BuiltInWait>(asker, host, loop_, parts_.tuner);
  } else {
    wait = std::make_shared<LeaseWait>(asker, host, leases_);
  }
  by_chooser_[asker->chooser.get()] = waits_.insert(waits_.end(), wait);
  wait->Review();
}

void Coordinator::Conclude(const AskerPtr& asker, absl::StatusOr<Choice::Standing> standing,
                           const Effort& effort) {
  waits_.erase(by_chooser_.extract(asker->chooser.get()).mapped());
  ranker_.PostIf(asker->choice.IsLarge(),
                 [this, asker, effort, standing = std::move(standing)]() mutable {
                   Settle(asker, std::move(standing), effort);
                 });
}

void Coordinator::Settle(const AskerPtr& asker, absl::StatusOr<Choice::Standing> standing,
                         const Effort& effort) {
  const absl::Status settled = standing.ok() ? asker->choice.Settle(*standing) : standing.status();
  if (!settled.ok()) {
    Reply(*asker, settled, effort);
  } else if (!asker->choice.HasPickToStore(*standing)) {
    Reply(*asker, asker->choice.AnswerFrom(*std::move(standing)), effort);
  } else {
    clerk_.Post([this, asker, effort, standing = *std::move(standing)]() mutable {
      StorePick(asker, std::move(standing), effort);
    });
  }
}

void Coordinator::StorePick(const AskerPtr& asker, Choice::Standing settled, const Effort& effort) {
  const absl::Status stored =
      asker->chooser->abandoned() ? CallerGoneError() : asker->choice.StorePick(settled);
  ranker_.PostIf(asker->choice.IsLarge(), [this, asker, effort, stored,
                                           settled = std::move(settled)]() mutable {
    Reply(*asker, stored.ok() ? asker->choice.AnswerFrom(std::move(settled)) : stored, effort);
  });
}

void Coordinator::Reply(const Asker& asker, absl::StatusOr<Chosen> chosen, const Effort& effort) {
  meter_.CountAsk(asker.choice, chosen.ok() ? &*chosen : nullptr, effort);
  if (chosen.ok()) asker.choice.Shorten(chosen->list);
  asker.chooser->OnChosen(chosen);
}

void Coordinator::Leave(std::shared_ptr<Chooser> chooser) {
  loop_.Post([this, chooser = std::move(chooser)] {
    const auto found = by_chooser_.find(chooser.get());
    if (found != by_chooser_.end()) (*found->second)->OnCallerGone();
  });
}

void Coordinator::Stop() {
  loop_.Post([this] {
    stopping_ = true;
    while (!waits_.empty()) waits_.front()->End(StoppingError());
  });
}

void Coordinator::RenewLease(uint64_t fence, std::string variant, bool compiles_several,
                             const Done& done) {
  auto renew = [this, fence, variant = std::move(variant), compiles_several, done] {
    const absl::StatusOr<LeaseWait*> holder = LeaseWait::Holding(leases_, fence);
    return holder.ok() ? (*holder)->Renew(variant, compiles_several, done) : holder.status();
  };
  Request(std::move(renew), done);
}

void Coordinator::EndLease(uint64_t fence, std::vector<VariantResult> results,
                           const LeaseWait::Reported& done) {
  auto end = [this, fence, results = std::move(results), done]() mutable {
    const absl::StatusOr<LeaseWait*> holder = LeaseWait::Holding(leases_, fence);
    if (holder.ok()) (*holder)->Report(std::move(results), done);
    return holder.status();
  };
  Request(std::move(end), done);
}

void Coordinator::DeleteJob(std::string job, const Done& done) {
  auto hand_over = [this, job = std::move(job), done] {
    clerk_.Post([this, job, done] {
      const absl::Status deleted = jobs_.Delete(job);
      if (deleted.ok()) meter_.Forget(job);
      done(deleted);
    });
    return absl::OkStatus();
  };
  Request(std::move(hand_over), done);
}

void Coordinator::Repick(
    RepickOrder order,
    const std::function<void(const absl::StatusOr<std::vector<JobPick>>&)>& done) {
  auto hand_over = [this, order = std::move(order), done] {
    clerk_.Post(
        [this, order, done] { done(StoreRepick(order, parts_.dispatcher, parts_.ledger)); });
    return absl::OkStatus();
  };
  Request(std::move(hand_over), done);
}

Coordinator::Clock::time_point Coordinator::OnTimer() {
  constexpr std::chrono::milliseconds kLookPeriod{20};
  if (Clock::now() >= next_review_) {
    next_review_ = Clock::time_point::max();
    TellAll(&Wait::OnTimer);
  }
  // Other daemons' results arrive through the index.
  if (Clock::now() >= next_look_ && leases_.WaitsOnOtherDaemons()) {
    const uint64_t generation = parts_.ledger.Read().generation;
    if (std::exchange(reviewed_generation_, generation) != generation) TellAll(&Wait::OnLeaseEnded);
    next_look_ = Clock::now() + kLookPeriod;
  }
  while (leases_.TakeNews()) TellAll(&Wait::OnLeaseEnded);
  return leases_.WaitsOnOtherDaemons() ? std::min(next_review_, next_look_) : next_review_;
}

// From a copy, since an event may end any wait.
void Coordinator::TellAll(void (Wait::*event)()) {
  for (const std::shared_ptr<Wait>& wait : std::vector(waits_.begin(), waits_.end()))
    std::invoke(event, wait);
}

}  // namespace kjudge
