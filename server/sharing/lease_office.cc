#include "server/sharing/lease_office.h"

#include "kernels/core/status.h"
#include "server/log.h"

namespace kjudge {

LeaseOffice::LeaseOffice(Ledger& ledger, std::chrono::milliseconds term, Dismiss dismiss)
    : ledger_(ledger),
      term_(term),
      dismiss_(std::move(dismiss)),
      // From the clock, so that a restarted daemon's fences are above its earlier ones.
      table_(
          std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count()) {}

absl::StatusOr<bool> LeaseOffice::Attend(const WaiterPtr& waiter) {
  const Clock::time_point now = Clock::now();
  if (now >= waiter->deadline) return false;
  table_.Renew(waiter->claim.within, now);  // Waiting here is not its holder's fault.
  table_.DropRested(now);
  for (;;) {
    KJ_ASSIGN_OR_RETURN(LeaseOrder order, waiter->choice.contest()->Plan(ledger_.Read().index));
    if (order.entrants.empty()) return false;
    const uint64_t in_the_way = waiter->can_tune ? table_.InTheWayOf(waiter->claim)
                                                 : table_.HolderOf(waiter->claim.contest);
    if (in_the_way == 0) {
      if (waiter->can_tune) Grant(waiter, std::move(order));
      return waiter->can_tune;
    }
    const absl::StatusOr<WaiterPtr> holder = HolderOf(in_the_way);
    if (!holder.ok() || !table_.HasLapsed(in_the_way, now)) return true;
    losses_.NoteLapse((*holder)->claim.contest);
    Lose(*holder, Failure::kHang);
    dismiss_(*holder, absl::AbortedError("the lease lapsed, and another caller has taken over"));
  }
}

void LeaseOffice::Grant(const WaiterPtr& waiter, LeaseOrder order) {
  // A lease may have been lost only because the work is slow, so its successor gets longer.
  constexpr int kTermsAfterALoss = 10;
  const Contest& contest = *waiter->choice.contest();
  const bool after_loss = losses_.HasLapsed(waiter->claim.contest) ||
                          ledger_.Read().index.sharing().HasLostLeaseOn(
                              contest.catalogue->class_name(), contest.problem);
  waiter->granted = Clock::now();
  order.fence =
      table_.Grant(waiter->claim, waiter->granted, term_ * (after_loss ? kTermsAfterALoss : 1));
  SetTuningWithin(*waiter, true);
  holders_[order.fence] = waiter;
  waiter->lease = std::move(order);
  waiter->chooser->OnLease(waiter->lease);
}

void LeaseOffice::SetTuningWithin(const Waiter& inner, bool tuning) {
  const auto outer = holders_.find(inner.claim.within);
  if (outer != holders_.end()) outer->second->tuning_within = tuning;
}

absl::StatusOr<WaiterPtr> LeaseOffice::HolderOf(uint64_t fence) const {
  const auto found = holders_.find(fence);
  if (found != holders_.end()) return found->second;
  return Error(absl::StatusCode::kAborted, "lease ", fence,
               " is over, so nothing was changed; ask for the pick again");
}

absl::Status LeaseOffice::Renew(uint64_t fence, const std::string& variant) {
  KJ_ASSIGN_OR_RETURN(const WaiterPtr holder, HolderOf(fence));
  const KernelInfo* next = nullptr;
  if (!variant.empty()) {
    KJ_ASSIGN_OR_RETURN(next, holder->choice.contest()->Variant(variant));
  }
  holder->trying = next;
  holder->tuning_within = false;
  table_.Renew(fence, Clock::now());
  return absl::OkStatus();
}

absl::StatusOr<WaiterPtr> LeaseOffice::End(uint64_t fence, std::vector<VariantResult> results) {
  KJ_ASSIGN_OR_RETURN(WaiterPtr holder, HolderOf(fence));
  const Contest& contest = *holder->choice.contest();
  const std::string& host = holder->choice.ask().host;
  holder->trying = nullptr;
  SetTuningWithin(*holder, false);
  if (results.empty()) {
    dismiss_(holder, absl::AbortedError("the lease was given up"));
    return holder;
  }
  KJ_ASSIGN_OR_RETURN(
      std::vector<Change> changes,
      contest.ResultChanges(ledger_.Read().index, holder->lease, host, std::move(results)));
  losses_.Forget(holder->claim.contest);
  for (const Change& change : changes) {
    const auto* reported = std::get_if<KeyedMeasurement>(&change.fact);
    if (reported != nullptr) losses_.Forget(reported->kernel);
  }
  // Held in memory on a full disk, or every rank would tune in turn.
  ledger_.WriteOrHold(std::move(changes)).IgnoreError();
  ++runs_;
  LogInfo(absl::StrCat("a client on ", host, " tuned ", contest.problem));
  holder->can_tune = false;  // One lease for each call, whatever it left unreported.
  Release(*holder);
  return holder;
}

void LeaseOffice::Lose(const WaiterPtr& holder, Failure how) {
  // A launcher ends the other ranks when one dies. A successor that went down with them would
  // have an innocent variant blamed.
  constexpr std::chrono::milliseconds kRestAfterACrash{2000};
  const uint64_t fence = holder->lease.fence;
  if (fence == 0) return;
  const bool blamed = holder->trying != nullptr && !holder->tuning_within;
  if (blamed) Blame(*holder, how);
  LogWarning(absl::StrCat("a client on ", holder->choice.ask().host, " lost its lease on ",
                          holder->choice.contest()->problem,
                          blamed ? " while running " + holder->trying->name : ""));
  Release(*holder);
  if (blamed && how == Failure::kCrash) {
    table_.Rest(holder->claim, Clock::now(), std::min(kRestAfterACrash, term_));
  }
}

void LeaseOffice::Blame(const Waiter& holder, Failure how) {
  const bool lost_before = losses_.NoteLoss(holder.trying->id, holder.granted, Clock::now());
  if (lost_before) losses_.Forget(holder.trying->id);  // The store has it from here on.
  std::vector<Change> changes = holder.choice.contest()->LossChanges(
      ledger_.Read().index, *holder.trying, holder.choice.ask().host, how, lost_before);
  ledger_.WriteOrHold(std::move(changes)).IgnoreError();
}

void LeaseOffice::Release(Waiter& holder) {
  const uint64_t fence = std::exchange(holder.lease, {}).fence;
  if (fence == 0) return;
  holder.trying = nullptr;
  table_.Release(fence);
  holders_.erase(fence);
  ended_ = true;
}

}  // namespace kjudge
