#include "server/sharing/lease_wait.h"

#include <algorithm>
#include <tuple>

#include "kernels/base/status.h"

namespace kjudge {

absl::Status LeaseWait::LapsedError() {
  return absl::AbortedError("the lease lapsed, and another caller has taken over");
}

LeaseWait::LeaseWait(AskerPtr asker, Host& host, LeaseOffice& office)
    : Wait(std::move(asker), host),
      office_(office),
      claim_{.device = choice().ask().device_uuid, .within = choice().ask().within_lease},
      can_tune_(choice().ask().can_tune) {}

void LeaseWait::Advance() {
  if (state_ == State::kParked) {
    WatchHelpers();
    return;
  }
  if (state_ == State::kAssessing) {
    missed_news_ = true;
    Pause(Next::kReviewLater);
    return;
  }
  const bool may_wait = IsInTime() || choice().ask().awaits_check;
  const bool may_skip = claim_.within == 0 && may_wait && Clock::now() < next_assessment_;
  if (const std::optional<Next> next = may_skip ? WaitBehindOthers() : std::nullopt) {
    TakeStep(*next, {});
    return;
  }
  if (choice().IsLarge()) Pause(pause_);  // The caller needs signs of life meanwhile.
  AssessThen(State::kAssessing, std::nullopt, &LeaseWait::OnAssessed);
}

void LeaseWait::AssessThen(State meanwhile, std::optional<Errand> leased_for, Assessed then) {
  // So that all who wait take a small share of the ranker's time.
  constexpr int kRestPerAssessment = 20;
  const Readiness caller{can_tune_, IsInTime(), state_ == State::kArrived, has_led_search_,
                         leased_for};
  state_ = meanwhile;
  missed_news_ = false;
  office_.ranker().DoIf(
      choice().IsLarge(),
      [asker = asker(), &ledger = office_.ledger(), caller] {
        return Assess(asker->choice, ledger, caller);
      },
      [=, self = Share(this), asked = Clock::now()](absl::StatusOr<Assessment> found) {
        if (self->state_ != meanwhile) return;
        const Clock::time_point now = Clock::now();
        if (self->choice().IsLarge() || self->office_.SearchOf(self->claim_.contest) != nullptr)
          self->next_assessment_ = now + (kRestPerAssessment * (now - asked));
        found.ok() ? std::invoke(then, *self, *std::move(found)) : self->End(found.status());
      });
}

void LeaseWait::OnAssessed(Assessment found) {
  state_ = State::kWaiting;
  const absl::StatusOr<Next> next = StepFrom(found);
  TakeStep(next, std::move(found.standing));
  if (missed_news_) Review();
}

absl::StatusOr<Wait::Next> LeaseWait::StepFrom(const Assessment& found) {
  KJ_RETURN_IF_ERROR(found.order.status());
  if (found.order->empty()) return Next::kPick;
  errand_ = found.errand;
  claim_.contest = contest().Key(errand_);
  if (const absl::StatusOr<LeaseWait*> outer = Holding(office_, claim_.within); outer.ok()) {
    // Waiting here is not its holder's fault.
    office_.table().Renew(claim_.within, Clock::now());
    office_.clerk().Post((*outer)->Renewal());
  } else {
    claim_.within = 0;  // A fence that is yet to come would make a cycle.
  }
  if (const std::optional<Next> next = WaitBehindOthers()) return *next;
  Acquire(claim_);
  return Next::kAwaitReply;
}

std::optional<Wait::Next> LeaseWait::WaitBehindOthers() {
  const uint64_t fence = LeaseInTheWay();
  if (fence == 0 && !office_.WasJustElsewhere(claim_.contest)) return std::nullopt;
  if (OfferHelp()) return Next::kAwaitReply;
  const LeaseWait* ahead = office_.HolderOf(fence);
  pause_ =
      ahead != nullptr && ahead->IsStuckAcquiring() ? Next::kReviewSilently : Next::kReviewLater;
  return pause_;
}

uint64_t LeaseWait::LeaseInTheWay() {
  LeaseTable& table = office_.table();
  table.DropRested(Clock::now());
  for (;;) {
    const uint64_t fence = can_tune_ ? table.InTheWayOf(claim_) : table.HolderOf(claim_.contest);
    LeaseWait* holder = office_.HolderOf(fence);
    if (holder == nullptr) return fence;
    // A slow store is not the holder's fault.
    const bool has_lapsed = holder->state_ == State::kHolding &&
                            holder->tenure_.renewals_in_store == 0 &&
                            table.HasLapsed(fence, Clock::now());
    // Two holders that wait for each other keep their leases from lapsing.
    const bool may_be_deadlocked = claim_.within != 0 && !IsInTime();
    // Nobody needs its result, and it may only be compiling.
    if (holder->claim_.contest != claim_.contest && (has_lapsed || may_be_deadlocked)) {
      table.ShareDevice(fence);
      continue;
    }
    if (!has_lapsed) return fence;
    holder->Lose(Failure::kHang);
    holder->End(LapsedError());
  }
}

bool LeaseWait::IsStuckAcquiring() const {
  constexpr std::chrono::seconds kUsualAtMost{1};
  return state_ == State::kAcquiring && Clock::now() - tenure_.reserved >= kUsualAtMost;
}

void LeaseWait::OnLeaseEnded() {
  if (state_ == State::kPlanning) missed_news_ = true;
  const bool is_searched = office_.SearchOf(claim_.contest) != nullptr;
  if (is_searched || office_.table().HolderOf(claim_.contest) == 0) Review();
}

void LeaseWait::Acquire(const LeaseTable::Claim& claim) {
  state_ = State::kAcquiring;
  missed_news_ = false;
  tenure_ = {
      .fence = office_.Reserve(claim, *this), .claim = claim.contest, .reserved = Clock::now()};
  office_.clerk().Do(
      [&records = office_.records(), fence = tenure_.fence, key = claim.contest, holder = asker()] {
        return records.Acquire(fence, key, holder);
      },
      [self = Share(this)](LeaseRecords::Acquired acquired) { self->OnAcquired(acquired); });
}

void LeaseWait::OnAcquired(LeaseRecords::Acquired acquired) {
  if (state_ != State::kAcquiring) return;
  const bool elsewhere = acquired.turn == LeaseRecords::Turn::kAnotherDaemons;
  office_.NoteElsewhere(tenure_.claim, elsewhere);
  if (elsewhere) {
    StepDown();
    return;
  }
  tenure_.acquired = acquired;
  if (tenure_.search != nullptr) {
    AskForBatch();
    return;
  }
  // The last holder's results, and a pick that it stored, have only now been read.
  AssessThen(State::kPlanning, errand_, &LeaseWait::OnAssessedUnderLease);
}

void LeaseWait::OnAssessedUnderLease(Assessment found) {
  const bool was_undecided = errand_ == Errand::kFillGaps || errand_ == Errand::kRetakeAsWell;
  const Answer& answer = found.standing.answer;
  if (found.is_settled && was_undecided) {
    StepDown();
  } else if (!found.order.ok()) {
    End(found.order.status());
  } else if (found.order->empty() || !can_tune_) {
    End(std::move(found.standing));
  } else if (found.order->starts_search) {
    tenure_.search = office_.JoinSearch(claim_.contest, asker(), found.order->entrants[0]);
    tenure_.job_key = answer.job_key;
    if (answer.job_pick != nullptr) tenure_.jobs_pick = answer.job_pick->kernel;
    AskForBatch();
  } else {
    Grant(*std::move(found.order));
  }
}

void LeaseWait::Grant(LeaseOrder order) {
  const bool after_loss = tenure_.acquired.turn == LeaseRecords::Turn::kOursAfterALoss;
  state_ = State::kHolding;
  TurnTo(Effort::Activity::kTuning);
  tenure_.granted = Clock::now();
  tenure_.order = std::move(order);
  tenure_.order.fence = tenure_.fence;
  tenure_.order.store_fence = tenure_.acquired.store_fence;
  tenure_.order.after_loss |= after_loss;
  tenure_.term = office_.term() * tenure_.acquired.terms;
  office_.table().SetTerm(tenure_.fence, tenure_.term);
  office_.table().Renew(tenure_.fence, Clock::now());
  SetTuningWithinOuter(true);
  if (after_loss || claim_.within != 0) office_.clerk().Post(Renewal());
  asker()->chooser->OnLease(tenure_.order);
}

absl::StatusOr<LeaseWait*> LeaseWait::Holding(const LeaseOffice& office, uint64_t fence) {
  LeaseWait* holder = office.HolderOf(fence);
  if (holder != nullptr && holder->state_ == State::kHolding) return holder;
  return Error(absl::StatusCode::kAborted, "lease ", fence,
               " is over, so nothing was changed; ask for the pick again");
}

std::function<bool()> LeaseWait::Renewal() const {
  std::vector<std::tuple<uint64_t, std::chrono::milliseconds, std::string>> chain;
  std::chrono::milliseconds term{0};
  for (const LeaseWait* at = this; at != nullptr; at = office_.HolderOf(at->claim_.within)) {
    term = std::max(term, at->tenure_.term);
    const KernelInfo* suspect = at->tenure_.suspect();
    chain.emplace_back(at->tenure_.fence, term, suspect == nullptr ? "" : suspect->name);
  }
  return [&records = office_.records(), chain = std::move(chain), own = tenure_.fence] {
    bool kept = true;
    for (const auto& [fence, length, running] : chain) {
      if (!records.Renew(fence, length, running) && fence == own) kept = false;
    }
    return kept;
  };
}

void LeaseWait::SetTuningWithinOuter(bool tuning) {
  if (LeaseWait* outer = office_.HolderOf(claim_.within)) outer->tenure_.tuning_within = tuning;
}

absl::Status LeaseWait::Renew(const std::string& variant, bool compiles_several, const Done& done) {
  KJ_ASSIGN_OR_RETURN(tenure_.running, variant.empty() ? nullptr : contest().Variant(variant));
  tenure_.tuning_within = false;
  tenure_.compiles_several = compiles_several;
  ++tenure_.renewals_in_store;
  office_.table().Renew(tenure_.fence, Clock::now());
  office_.clerk().Do(Renewal(), [self = Share(this), fence = tenure_.fence, done](bool kept) {
    if (self->tenure_.fence == fence) {
      --self->tenure_.renewals_in_store;
      self->office_.table().Renew(fence, Clock::now());
      if (!kept) self->End(LapsedError());
    }
    done(kept ? absl::OkStatus() : LapsedError());
  });
  return absl::OkStatus();
}

void LeaseWait::Report(std::vector<VariantResult> results, const Reported& done) {
  state_ = State::kReporting;
  tenure_.running = nullptr;
  SetTuningWithinOuter(false);
  const bool gives_up = results.empty();
  if (!gives_up && !tenure_.order.check_only && !tenure_.order.entrants.empty()) NoteTimed();
  const bool failed = std::ranges::any_of(
      results, [](const VariantResult& result) { return result.found.failure != Failure::kNone; });
  // One lease for each call, whatever it left unreported; but a failed check is followed by more.
  const bool tunes_again = failed && (tenure_.order.check_only || tenure_.order.entrants.empty());
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the captured function frees itself.
  auto store = [&records = office_.records(), renew = Renewal(), order = tenure_.order,
                results = std::move(results), gives_up]() mutable -> absl::StatusOr<std::string> {
    if (!renew()) return LapsedError();
    return gives_up ? std::string() : records.Report(order.fence, order, std::move(results));
  };
  office_.clerk().Do(std::move(store),
                     [=, self = Share(this)](const absl::StatusOr<std::string>& stored) {
                       self->OnReported(stored.status(), gives_up, tunes_again);
                       // By then the lease is free on every daemon, and the job has its pick.
                       self->office_.clerk().Post([done, stored] { done(stored); });
                     });
}

void LeaseWait::OnReported(const absl::Status& stored, bool gives_up, bool tunes_again) {
  if (state_ != State::kReporting) return;
  if (absl::IsAborted(stored)) {
    End(stored);
  } else if (!stored.ok()) {
    state_ = State::kHolding;  // The results were refused, and it may send others.
  } else if (gives_up) {
    End(absl::AbortedError("the lease was given up"));
  } else if (tenure_.search != nullptr) {
    AskForBatch();
  } else {
    can_tune_ = tunes_again;
    StepDown();
  }
}

void LeaseWait::OnCallerGone() {
  // Then no variant is a suspect, but the next holder has to find one.
  if (state_ == State::kHolding) Lose(tenure_.compiles_several ? Failure::kHang : Failure::kCrash);
  Wait::OnCallerGone();
}

// A successor asks the store through the clerk, and so finds the blame stored.
void LeaseWait::Lose(Failure how) {
  // A launcher ends the other ranks when one dies. A successor that went down with them would
  // have an innocent variant blamed.
  constexpr std::chrono::milliseconds kRestAfterACrash{2000};
  const KernelInfo* suspect = tenure_.suspect();
  std::chrono::milliseconds rest{0};
  if (suspect != nullptr && how == Failure::kCrash) {
    rest = std::min(kRestAfterACrash, office_.term());
    office_.table().Rest({tenure_.claim, claim_.device}, Clock::now(), rest);
  }
  tenure_.is_lost = true;
  office_.clerk().Post(
      [=, &records = office_.records(), fence = tenure_.fence, granted = tenure_.granted] {
        records.Lose(fence, {suspect, how, granted}, rest);
      });
}

void LeaseWait::Release() {
  Tenure ended = std::exchange(tenure_, {});
  if (ended.search != nullptr) {
    // The search may end with it, which for a large one takes a while.
    office_.planner().Post([search = std::move(ended.search), fence = ended.fence,
                            is_lost = ended.is_lost] { search->Leave(fence, is_lost); });
  }
  office_.Release(ended.fence);
}

void LeaseWait::StepDown() {
  Release();
  next_assessment_ = {};
  state_ = State::kWaiting;
  Review();
}

bool LeaseWait::Close() {
  Release();
  if (helped_ != nullptr) office_.planner().Post([last = std::move(helped_)] {});
  return std::exchange(state_, State::kOver) != State::kOver;
}

}  // namespace kjudge
