#include "server/sharing/lease_office.h"

#include <algorithm>

#include "kernels/base/host.h"
#include "kernels/base/status.h"
#include "server/base/log.h"
#include "server/sharing/lease_results.h"

namespace kjudge {
namespace {

// However many wait here for another daemon, the store is asked this seldom.
constexpr std::chrono::milliseconds kAskAgainAfter{500};

absl::Status LapsedError() {
  return absl::AbortedError("the lease lapsed, and another caller has taken over");
}

}  // namespace

LeaseOffice::LeaseOffice(Ledger& ledger, std::chrono::milliseconds term, Dismiss dismiss)
    : ledger_(ledger),
      term_(term),
      dismiss_(std::move(dismiss)),
      // From the clock, so that a restarted daemon's fences are above its earlier ones.
      table_(
          std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count()) {}

absl::StatusOr<bool> LeaseOffice::Attend(const WaiterPtr& waiter, const RankedList& ranked) {
  const Clock::time_point now = Clock::now();
  if (now >= waiter->deadline) return false;
  // Waiting here is not its holder's fault.
  table_.Renew(waiter->claim.within, now);
  Publish(waiter->claim.within);
  table_.DropRested(now);
  for (;;) {
    KJ_ASSIGN_OR_RETURN(const LeaseOrder order, waiter->choice.contest()->Plan(
                                                    ledger_.Read().index, ranked, waiter->errand));
    if (order.empty()) return false;
    const uint64_t in_the_way = waiter->can_tune ? table_.InTheWayOf(waiter->claim)
                                                 : table_.HolderOf(waiter->claim.contest);
    if (in_the_way == 0) return TakeTurn(waiter);
    const absl::StatusOr<WaiterPtr> holder = HolderOf(in_the_way);
    if (!holder.ok() || !table_.HasLapsed(in_the_way, now)) return true;
    losses_.NoteLapse((*holder)->claim.contest);
    Lose(*holder, Failure::kHang);
    dismiss_(*holder, LapsedError());
  }
}

absl::StatusOr<bool> LeaseOffice::TakeTurn(const WaiterPtr& waiter) {
  const std::string& key = waiter->claim.contest;
  const Contest& contest = *waiter->choice.contest();
  if (const auto seen = elsewhere_.find(key);
      seen != elsewhere_.end() && Clock::now() - seen->second < kAskAgainAfter)
    return true;
  std::optional<StoreLease> shared = StoreLease::Acquire(ledger_, key, term_);
  if (!shared) {
    elsewhere_[key] = Clock::now();
    return true;
  }
  elsewhere_.erase(key);
  // Its holder's start is unknown, so it counts as lost together with any other of the last term.
  waiter->granted = Clock::now() - (2 * term_);
  if (const std::optional<std::string>& running = shared->lapsed_note()) {
    losses_.NoteLapse(key);
    if (const auto variant = contest.Variant(*running); variant.ok()) {
      LogWarning(absl::StrCat("a client of another daemon lost its lease on ", contest.problem,
                              " while running ", *running));
      Blame(*waiter, **variant, Failure::kHang);
    }
  }
  // The last holder's results have only now been read.
  KJ_ASSIGN_OR_RETURN(const Choice::Standing standing, waiter->choice.Consider());
  KJ_ASSIGN_OR_RETURN(LeaseOrder order,
                      contest.Plan(ledger_.Read().index, standing.answer.list, waiter->errand));
  if (order.empty() || !waiter->can_tune) return false;
  Grant(waiter, std::move(order), *std::move(shared));
  return true;
}

bool LeaseOffice::WaitsOnOtherDaemons() {
  constexpr std::chrono::seconds kForgotten{2};  // A waiter asks every second.
  std::erase_if(elsewhere_, [&, now = Clock::now()](const auto& seen) {
    return now - seen.second > kForgotten;
  });
  return !elsewhere_.empty();
}

void LeaseOffice::Grant(const WaiterPtr& waiter, LeaseOrder order, StoreLease shared) {
  // A lease may have been lost only because the work is slow, so its successor gets longer.
  constexpr int kTermsAfterALoss = 10;
  const Contest& contest = *waiter->choice.contest();
  const bool after_loss = losses_.HasLapsed(waiter->claim.contest) ||
                          ledger_.Read().index.sharing().HasLostLeaseOn(
                              contest.catalogue->class_name(), contest.problem);
  // A fence that is yet to come would make a cycle.
  if (!holders_.contains(waiter->claim.within)) waiter->claim.within = 0;
  waiter->granted = Clock::now();
  waiter->term = term_ * (after_loss ? kTermsAfterALoss : 1);
  order.fence = table_.Grant(waiter->claim, waiter->granted, waiter->term);
  SetTuningWithin(*waiter, true);
  holders_[order.fence] = waiter;
  shared_.emplace(order.fence, std::move(shared));
  waiter->lease = std::move(order);
  if (after_loss || waiter->claim.within != 0) Publish(waiter->lease.fence);
  waiter->chooser->OnLease(waiter->lease);
}

bool LeaseOffice::Publish(uint64_t fence) {
  bool kept = true;
  std::chrono::milliseconds term{0};
  for (auto at = holders_.find(fence); at != holders_.end();
       at = holders_.find(at->second->claim.within)) {
    const Waiter& holder = *at->second;
    term = std::max(term, holder.term);
    const KernelInfo* running = holder.tuning_within ? nullptr : holder.trying;
    const bool renewed = shared_.at(at->first).Renew(term, running == nullptr ? "" : running->name);
    if (at->first == fence) kept = renewed;
  }
  return kept;
}

absl::Status LeaseOffice::Confirm(const WaiterPtr& holder) {
  if (Publish(holder->lease.fence)) return absl::OkStatus();
  dismiss_(holder, LapsedError());
  return LapsedError();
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
  return Confirm(holder);
}

absl::StatusOr<WaiterPtr> LeaseOffice::End(uint64_t fence, std::vector<VariantResult> results) {
  KJ_ASSIGN_OR_RETURN(WaiterPtr holder, HolderOf(fence));
  const Contest& contest = *holder->choice.contest();
  const std::string& host = holder->choice.ask().host;
  holder->trying = nullptr;
  SetTuningWithin(*holder, false);
  KJ_RETURN_IF_ERROR(Confirm(holder));
  if (results.empty()) {
    dismiss_(holder, absl::AbortedError("the lease was given up"));
    return holder;
  }
  const bool timed = std::ranges::any_of(
      results, [](const VariantResult& result) { return result.found.samples > 0; });
  const bool failed = std::ranges::any_of(
      results, [](const VariantResult& result) { return result.found.failure != Failure::kNone; });
  std::vector<ImplId> reported;
  for (const VariantResult& result : results) {
    KJ_ASSIGN_OR_RETURN(const KernelInfo* variant, contest.Variant(result.name));
    reported.push_back(variant->id);
  }
  const LeaseOrder& order = holder->lease;
  KJ_ASSIGN_OR_RETURN(std::vector<Change> changes, ResultChanges(contest, ledger_.Read().index,
                                                                 order, host, std::move(results)));
  losses_.Forget(holder->claim.contest);
  for (const ImplId& variant : reported) losses_.Forget(variant);
  // Held in memory if need be, or every rank would tune in turn.
  ledger_.WriteOrHold(std::move(changes)).IgnoreError();
  if (timed) {
    ++runs_;
    LogInfo(absl::StrCat("a client on ", host, " tuned ", contest.problem));
  }
  // One lease for each call, whatever it left unreported; but a failed check is followed by more.
  holder->can_tune = failed && (order.check_only || order.entrants.empty());
  Release(*holder);
  return holder;
}

void LeaseOffice::Lose(const WaiterPtr& holder, Failure how) {
  // A launcher ends the other ranks when one dies. A successor that went down with them would
  // have an innocent variant blamed.
  constexpr std::chrono::milliseconds kRestAfterACrash{2000};
  const uint64_t fence = holder->lease.fence;
  if (fence == 0) return;
  // A daemon that has taken it over has blamed the variant already.
  StoreLease& shared = shared_.at(fence);
  const bool blamed = holder->trying != nullptr && !holder->tuning_within && shared.Renew(term_);
  if (blamed) Blame(*holder, *holder->trying, how);
  LogWarning(absl::StrCat("a client on ", holder->choice.ask().host, " lost its lease on ",
                          holder->choice.contest()->problem,
                          blamed ? " while running " + holder->trying->name : ""));
  const bool rests = blamed && how == Failure::kCrash;
  const std::chrono::milliseconds rest = std::min(kRestAfterACrash, term_);
  if (rests && shared.Renew(rest)) shared.Abandon();
  Release(*holder);
  if (rests) table_.Rest(holder->claim, Clock::now(), rest);
}

void LeaseOffice::Blame(const Waiter& waiter, const KernelInfo& variant, Failure how) {
  const bool lost_before = losses_.NoteLoss(variant.id, waiter.granted, Clock::now());
  if (lost_before) losses_.Forget(variant.id);  // The store has it from here on.
  const std::string& host = waiter.choice.ask().host;
  std::vector<Change> changes = waiter.choice.contest()->LossChanges(
      ledger_.Read().index, variant, host.empty() ? HostName() : host, how, lost_before);
  ledger_.WriteOrHold(std::move(changes)).IgnoreError();
}

void LeaseOffice::Release(Waiter& holder) {
  const uint64_t fence = std::exchange(holder.lease, {}).fence;
  if (fence == 0) return;
  holder.trying = nullptr;
  table_.Release(fence);
  holders_.erase(fence);
  shared_.erase(fence);
  ended_ = true;
}

}  // namespace kjudge
