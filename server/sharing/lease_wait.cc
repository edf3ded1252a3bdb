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

absl::StatusOr<Wait::Next> LeaseWait::Advance(const Standing& standing) {
  const bool must_try_replacement = standing.replacement && !standing.replacement->cleared();
  const bool is_cleared = standing.answer.list.candidates[0].cleared() && !must_try_replacement;
  const bool is_settled = standing.decided && !TimesAfterAll(standing);
  const bool has_good_pick = is_settled && (!can_tune_ || is_cleared);
  if (has_good_pick || !IsInTime()) return Next::kPick;
  // Only a newcomer retakes: those that waited for a timing are what disturbed it.
  errand_ = state_ == State::kArrived && can_tune_ ? Errand::kRetakeAsWell : Errand::kFillGaps;
  if (is_settled) errand_ = must_try_replacement ? Errand::kTryReplacement : Errand::kCheckPick;
  claim_.contest = contest().Key(errand_);
  state_ = State::kWaiting;
  if (const absl::StatusOr<LeaseWait*> outer = Holding(office_, claim_.within); outer.ok()) {
    // Waiting here is not its holder's fault.
    office_.table().Renew(claim_.within, Clock::now());
    office_.clerk().Post((*outer)->Renewal());
  } else {
    claim_.within = 0;  // A fence that is yet to come would make a cycle.
  }
  KJ_ASSIGN_OR_RETURN(const LeaseOrder order, Plan(standing));
  if (order.empty()) return Next::kPick;
  if (const uint64_t fence = LeaseInTheWay(); fence != 0) {
    if (OfferHelp()) return Next::kAwaitReply;
    const LeaseWait* ahead = office_.HolderOf(fence);
    return ahead != nullptr && ahead->IsStuckAcquiring() ? Next::kReviewSilently
                                                         : Next::kReviewLater;
  }
  if (office_.WasJustElsewhere(claim_.contest)) return Next::kReviewLater;
  Acquire(claim_);
  return Next::kAwaitReply;
}

bool LeaseWait::TimesAfterAll(const Standing& standing) const {
  return can_tune_ && contest().least_confidence > 1 && !standing.replacement &&
         standing.answer.list.candidates[0].evidence == Evidence::kPredicted;
}

absl::StatusOr<LeaseOrder> LeaseWait::Plan(const Standing& standing) const {
  const Ledger::View view = office_.ledger().Read();
  if (errand_ != Errand::kTryReplacement) {
    absl::StatusOr<LeaseOrder> order = contest().Plan(view.index, standing.answer.list, errand_);
    return order.ok() && order->starts_search && has_led_search_ ? LeaseOrder{} : std::move(order);
  }
  if (!standing.replacement) return LeaseOrder{};
  RankedList after = standing.answer.list;
  const auto next =
      std::ranges::find(after.candidates, standing.replacement->name, &Candidate::name);
  std::iter_swap(after.candidates.begin(), next);
  return contest().Plan(view.index, after, errand_);
}

uint64_t LeaseWait::LeaseInTheWay() {
  LeaseTable& table = office_.table();
  table.DropRested(Clock::now());
  for (;;) {
    const uint64_t fence = can_tune_ ? table.InTheWayOf(claim_) : table.HolderOf(claim_.contest);
    LeaseWait* holder = Holding(office_, fence).value_or(nullptr);
    // A slow store is not the holder's fault.
    if (holder == nullptr || holder->tenure_.renewals_in_store > 0 ||
        !table.HasLapsed(fence, Clock::now()))
      return fence;
    // Nobody needs its result, and it may only be compiling.
    if (holder->claim_.contest != claim_.contest) {
      table.ShareDevice(fence);
      continue;
    }
    holder->Lose(Failure::kHang);
    holder->End(LapsedError());
  }
}

bool LeaseWait::IsStuckAcquiring() const {
  constexpr std::chrono::seconds kUsualAtMost{1};
  return state_ == State::kAcquiring && Clock::now() - tenure_.reserved >= kUsualAtMost;
}

void LeaseWait::OnLeaseEnded() {
  tenure_.missed_news = true;
  const bool is_searched = office_.SearchOf(claim_.contest) != nullptr;
  if (is_searched || office_.table().HolderOf(claim_.contest) == 0) Review();
}

void LeaseWait::Acquire(const LeaseTable::Claim& claim) {
  state_ = State::kAcquiring;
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
  absl::StatusOr<Standing> standing = choice().Consider();
  absl::StatusOr<LeaseOrder> order = standing.ok() ? Plan(*standing) : standing.status();
  const bool was_undecided = errand_ == Errand::kFillGaps || errand_ == Errand::kRetakeAsWell;
  if (standing.ok() && standing->decided && was_undecided && !TimesAfterAll(*standing)) {
    StepDown();
  } else if (!order.ok()) {
    End(order.status());
  } else if (order->empty() || !can_tune_) {
    End(std::move(standing));
  } else if (order->starts_search) {
    tenure_.search = office_.JoinSearch(claim_.contest, asker(), order->entrants[0]);
    AskForBatch();
  } else {
    Grant(*std::move(order));
  }
}

void LeaseWait::Grant(LeaseOrder order) {
  // A lease may have been lost only because the work is slow, so its successor gets longer.
  constexpr int kTermsAfterALoss = 10;
  const bool after_loss = tenure_.acquired.turn == LeaseRecords::Turn::kOursAfterALoss;
  state_ = State::kHolding;
  TurnTo(Effort::Activity::kTuning);
  tenure_.order = std::move(order);
  tenure_.order.fence = tenure_.fence;
  tenure_.order.store_fence = tenure_.acquired.store_fence;
  tenure_.order.after_loss |= after_loss;
  tenure_.term = office_.term() * (after_loss ? kTermsAfterALoss : 1);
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
  office_.clerk().Post([=, &records = office_.records(), fence = tenure_.fence] {
    records.Lose(fence, suspect, how, rest);
  });
}

void LeaseWait::Release() {
  Tenure ended = std::exchange(tenure_, {});
  if (ended.search != nullptr) {
    // The search may end with it, which for a large one takes a while.
    office_.planner().Post(
        [search = std::move(ended.search), fence = ended.fence] { search->Leave(fence); });
  }
  office_.Release(ended.fence);
}

void LeaseWait::StepDown() {
  Release();
  state_ = State::kWaiting;
  Review();
}

bool LeaseWait::Close() {
  Release();
  return std::exchange(state_, State::kOver) != State::kOver;
}

}  // namespace kjudge
