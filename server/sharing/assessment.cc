#include "server/sharing/assessment.h"

#include <algorithm>

#include "kernels/base/status.h"

namespace kjudge {
namespace {

// Its job's pick was only predicted, and it asks for timings, which serve the next epoch.
bool TimesAfterAll(const Contest& contest, const Choice::Standing& standing) {
  return contest.least_confidence > 1 && !standing.replacement &&
         standing.answer.list.candidates[0].evidence == Evidence::kPredicted;
}

absl::StatusOr<LeaseOrder> OrderFor(const Contest& contest, const Index& index,
                                    const Choice::Standing& standing, Errand errand) {
  if (errand != Errand::kTryReplacement) return contest.Plan(index, standing.answer.list, errand);
  if (!standing.replacement) return LeaseOrder{};
  RankedList after = standing.answer.list;
  const auto next =
      std::ranges::find(after.candidates, standing.replacement->name, &Candidate::name);
  std::iter_swap(after.candidates.begin(), next);
  return contest.Plan(index, after, errand);
}

}  // namespace

absl::StatusOr<Assessment> Assess(const Choice& choice, const Ledger& ledger,
                                  const Readiness& caller) {
  const Contest& contest = *choice.contest();
  Assessment found;
  KJ_ASSIGN_OR_RETURN(found.standing, choice.Consider());
  const Choice::Standing& standing = found.standing;
  found.is_settled = standing.decided && !(caller.can_tune && TimesAfterAll(contest, standing));

  const bool must_try_replacement = standing.replacement && !standing.replacement->cleared();
  const Candidate& leader = standing.answer.list.candidates[0];
  const bool has_good_pick =
      found.is_settled && (!caller.can_tune || (leader.cleared() && !must_try_replacement));
  const bool may_wait = caller.is_in_time || (choice.ask().awaits_check && !leader.verified);
  if (caller.leased_for) {
    found.errand = *caller.leased_for;
  } else if (has_good_pick || !may_wait) {
    return found;
  } else if (found.is_settled) {
    found.errand = must_try_replacement ? Errand::kTryReplacement : Errand::kCheckPick;
  } else if (caller.is_newcomer && caller.can_tune) {
    // Those that waited for a timing are what disturbed it.
    found.errand = Errand::kRetakeAsWell;
  }
  found.order = OrderFor(contest, ledger.Read().index, standing, found.errand);
  if (found.order.ok() && found.order->starts_search && caller.has_led_search)
    found.order = LeaseOrder{};
  return found;
}

}  // namespace kjudge
