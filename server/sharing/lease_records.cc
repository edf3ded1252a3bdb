#include "server/sharing/lease_records.h"

#include <algorithm>

#include "kernels/base/host.h"
#include "kernels/base/status.h"
#include "server/base/log.h"
#include "server/sharing/lease_results.h"

namespace kjudge {

LeaseRecords::Acquired LeaseRecords::Acquire(uint64_t fence, const std::string& key,
                                             const AskerPtr& holder) {
  const Contest& contest = *holder->choice.contest();
  std::optional<StoreLease> lease = StoreLease::Acquire(ledger_, key, term_);
  if (!lease) return {};
  const uint64_t store_fence = lease->fence();
  if (const std::optional<std::string>& running = lease->lapsed_note()) {
    losses_.NoteLapse(key);
    const bool outlived = std::ranges::count(holder->choice.ask().outlived_variants, *running) > 0;
    // A search's helpers go down with its leader, whose lease answers for them all.
    const bool is_excused = outlived || key == contest.HelpersKey(holder->choice.ask().device_uuid);
    if (const auto variant = contest.Variant(*running); variant.ok() && !is_excused) {
      LogWarning(absl::StrCat("a client of another daemon lost its lease on ", contest.problem,
                              " while running ", *running));
      Blame(holder->choice, {*variant, Failure::kHang, Clock::now()});
    }
  }
  held_.emplace(fence, Held{*std::move(lease), key, holder, Clock::now()});
  const bool after_loss =
      losses_.HasLapsed(key) || ledger_.Read().index.sharing().HasLostLeaseOn(
                                    contest.catalogue->class_name(), contest.problem);
  if (!after_loss) return {Turn::kOurs, store_fence};
  // The work may only be slow. With a fixed term, holders could take it from each other for ever.
  constexpr int kTermsAfterALoss = 10;
  constexpr int kMostDoublings = 10;
  const int doublings = std::min(losses_.TimesOutlived(key), kMostDoublings);
  return {Turn::kOursAfterALoss, store_fence, kTermsAfterALoss << doublings};
}

bool LeaseRecords::Renew(uint64_t fence, std::chrono::milliseconds term,
                         const std::string& running) {
  return held_.at(fence).lease.Renew(term, running);
}

absl::StatusOr<std::string> LeaseRecords::Report(uint64_t fence, const LeaseOrder& order,
                                                 std::vector<VariantResult> results) {
  const Held& held = held_.at(fence);
  const Contest& contest = *held.holder->choice.contest();
  const std::string& host = held.holder->choice.ask().host;
  bool any_ran = false;
  bool timed = false;
  std::vector<const KernelInfo*> reported;
  for (const VariantResult& result : results) {
    KJ_ASSIGN_OR_RETURN(const KernelInfo* variant, contest.Variant(result.name));
    reported.push_back(variant);
    any_ran |= result.found.failure != Failure::kError;
    timed |= result.found.samples > 0;
  }
  // Until some variant has run, the fault may be the call's.
  if (order.is_opening && !any_ran) return std::string();
  KJ_ASSIGN_OR_RETURN(std::vector<Change> changes, ResultChanges(contest, ledger_.Read().index,
                                                                 order, host, std::move(results)));
  if (timed) changes.push_back({CostOf(held)});
  losses_.Forget(held.key);
  for (const KernelInfo* variant : reported) losses_.Forget(variant->id);
  // Held in memory if need be, or every rank would tune in turn.
  const absl::Status stored = ledger_.WriteOrHold(std::move(changes));
  if (timed && (!order.is_batch || order.is_opening)) {
    ++runs_;
    LogInfo(absl::StrCat("a client on ", host, " tuned ", contest.problem));
  }
  return std::string(stored.message());
}

// A run that only fills gaps is quicker than the whole would be.
TuningCost LeaseRecords::CostOf(const Held& held) const {
  const Choice& choice = held.holder->choice;
  TuningCost cost{choice.contest()->catalogue->class_name(), choice.contest()->problem,
                  std::chrono::nanoseconds(Clock::now() - held.granted).count(),
                  choice.ask().job.name};
  const Ledger::View view = ledger_.Read();
  if (const TuningCost* earlier = view.index.table<TuningCost>().Find(cost))
    cost.nanoseconds = std::max(cost.nanoseconds, earlier->nanoseconds);
  return cost;
}

void LeaseRecords::Lose(uint64_t fence, const Loss& loss, std::chrono::milliseconds rest) {
  Held& held = held_.at(fence);
  const Choice& choice = held.holder->choice;
  if (loss.how == Failure::kHang) losses_.NoteLapse(held.key);
  // A daemon that has taken it over has blamed the variant already.
  const bool blamed = loss.running != nullptr && held.lease.Renew(term_);
  if (blamed) Blame(choice, loss);
  LogWarning(absl::StrCat("a client on ", choice.ask().host, " lost its lease on ",
                          choice.contest()->problem,
                          blamed ? " while running " + loss.running->name : ""));
  if (blamed && rest.count() > 0 && held.lease.Renew(rest)) held.lease.Abandon();
}

void LeaseRecords::Forgive(const Choice& choice) {
  const Contest& contest = *choice.contest();
  std::vector keys = {contest.Key(Errand::kFillGaps), contest.Key(Errand::kCheckPick)};
  if (contest.search) keys.push_back(contest.HelpersKey(choice.ask().device_uuid));
  for (const std::string& key : keys) {
    StoreLease::Release(ledger_, key, choice.ask().outlived_store_fence);
    losses_.NoteOutlived(key);
  }
  for (const std::string& name : choice.ask().outlived_variants) {
    const absl::StatusOr<const KernelInfo*> variant = contest.Variant(name);
    if (!variant.ok()) continue;
    losses_.Forget((*variant)->id);
    std::vector<Change> changes = contest.PardonChanges(ledger_.Read().index, **variant);
    if (changes.empty()) continue;
    LogInfo(absl::StrCat("a client on ", choice.ask().host, " outlived its lease on ",
                         contest.problem, ", so that is no longer held against ", name));
    ledger_.WriteOrHold(std::move(changes)).IgnoreError();
  }
}

void LeaseRecords::Blame(const Choice& choice, const Loss& loss) {
  const auto& [running, how, granted] = loss;
  const KernelInfo& variant = *running;
  if (!losses_.NoteLossOn(choice.contest()->problem, variant.id, granted, Clock::now())) return;
  // What looks like a hang may be a compile, of which each new problem may need one.
  const bool lost_before =
      how == Failure::kCrash && losses_.NoteLoss(variant.id, granted, Clock::now());
  if (lost_before) losses_.Forget(variant.id);  // The store has it from here on.
  const std::string& host = choice.ask().host;
  std::vector<Change> changes = choice.contest()->LossChanges(
      ledger_.Read().index, variant, host.empty() ? HostName() : host, how, lost_before);
  ledger_.WriteOrHold(std::move(changes)).IgnoreError();
}

}  // namespace kjudge
