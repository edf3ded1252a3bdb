#include "server/sharing/lease_results.h"

#include <algorithm>
#include <iterator>

#include "absl/container/flat_hash_set.h"
#include "kernels/base/status.h"
#include "server/records/findings.h"

namespace kjudge {
namespace {

class LeaseReport {
 public:
  LeaseReport(const Contest& contest, const Index& index, const LeaseOrder& order,
              const std::string& host)
      : contest_(contest),
        index_(index),
        order_(order),
        witness_{contest.catalogue->class_name(), host},
        history_(index.Observations(witness_.device_class, contest.problem)),
        all_verdicts_(index.VerdictsOn(witness_.device_class, contest.problem)),
        verdicts_(OwnVerdicts(contest, index)),
        entrants_(order.entrants.begin(), order.entrants.end()) {
    verdicts_.host = host;
  }

  absl::Status Add(VariantResult result) {
    KJ_ASSIGN_OR_RETURN(const KernelInfo* variant, contest_.Variant(result.name));
    const ImplId& id = variant->id;
    if (!reported_.insert(variant).second)
      return Invalid("the variant ", result.name, " is reported twice");
    Measurement& found = result.found;
    const bool failed = found.failure != Failure::kNone;
    const Ruling allowed = result.unchecked ? Ruling::kUnchecked : Ruling::kPassed;
    new_verdicts_.push_back(
        {id.kernel_revision_hash, failed ? Ruling::kFailed : allowed, found.reason});
    any_failed_ |= failed;
    is_overturned_ |= found.failure == Failure::kWrong && HasVouchedForOthers(id);
    any_wrong_ |= found.failure == Failure::kWrong;
    if (result.name == order_.reference) reference_ruling_ = new_verdicts_.back().ruling;
    if (!failed && IsVote()) cleared_.insert(id.kernel_revision_hash);
    if (IsBarePass(found)) return AddBarePass(*variant);
    if (failed && IsClearedElsewhere(id)) return absl::OkStatus();  // Its timing still holds there.
    if (found.contended && order_.retake) found.retakes = RetakesSoFar(id) + 1;
    const bool is_anchor = result.name == order_.anchor && !failed;
    (is_anchor ? anchor_.emplace() : findings_.emplace_back()) = {id, std::move(found)};
    return absl::OkStatus();
  }

  std::vector<Change> Changes() && {
    // Another rank's batch has outvoted what these were checked against.
    if (AnchorsRuling() == Ruling::kFailed) return {};
    SortFindings();
    RevisitVerdicts();
    MergeVerdicts();
    EraseOutdated();
    ForgetLosses();
    // If the reference failed, the check showed nothing.
    if (checked_ && !any_failed_) {
      changes_.push_back({*std::move(checked_)});
    } else if (!order_.entrants.empty()) {
      EraseStandIns();
    }
    if (order_.retake && order_.incumbent)
      changes_.push_back({Incumbent{witness_.device_class, contest_.problem, *order_.incumbent}});
    AddRunChanges(witness_, contest_.problem, std::move(findings_), anchor_, changes_);
    changes_.push_back({std::move(verdicts_)});
    return std::move(changes_);
  }

 private:
  absl::Status AddBarePass(const KernelInfo& variant) {
    if (!entrants_.contains(variant.name)) return absl::OkStatus();
    if (!order_.check_only) {
      return Invalid("the variant ", variant.name,
                     " needs a timing, since its lease is not a check");
    }
    const uint64_t reference = contest_.catalogue->kernels()[0].id.kernel_revision_hash;
    checked_ = {witness_.device_class, contest_.problem, variant.id, reference, witness_.host};
    return absl::OkStatus();
  }

  // In a search among configs, each batch is checked against those that passed before it.
  bool IsVote() const { return order_.is_batch && contest_.any_reference; }

  // As it stands before this report.
  Ruling AnchorsRuling() const {
    if (!IsVote() || order_.anchor.empty()) return Ruling::kPassed;
    const VariantVerdict* verdict = verdicts_.On(contest_.by_name.at(order_.anchor)->id);
    return verdict == nullptr ? Ruling::kPassed : verdict->ruling;
  }

  bool HasVouchedForOthers(const ImplId& kernel) const {
    const VariantVerdict* verdict = verdicts_.On(kernel);
    return IsVote() && verdict != nullptr && verdict->ruling != Ruling::kFailed;
  }

  // Earlier verdicts are only as good as the vote that they rest on.
  void RevisitVerdicts() {
    const auto is_wrong = [](const Observation& seen) {
      return seen.value.failure == Failure::kWrong;
    };
    const auto cast_doubt = [](std::vector<VariantVerdict>& verdicts) {
      for (VariantVerdict& verdict : verdicts) {
        if (verdict.ruling == Ruling::kPassed) verdict.ruling = Ruling::kUnchecked;
      }
    };
    // A batch that took no vote does not settle one that is open.
    if (AnchorsRuling() == Ruling::kUnchecked && (!any_wrong_ || order_.jury.is_closed) &&
        std::ranges::any_of(history_, is_wrong))
      cast_doubt(new_verdicts_);
    // Its witnesses were no fair vote, and all the configs are about to be tried.
    if (order_.check_only && contest_.any_reference && any_wrong_) cast_doubt(new_verdicts_);
    if (is_overturned_ && reference_ruling_ == Ruling::kFailed) {
      for (const Observation& seen : history_) {
        if (is_wrong(seen)) cleared_.insert(seen.kernel->kernel_revision_hash);
      }
    }
    std::erase_if(verdicts_.by_variant, [this](const VariantVerdict& old) {
      return old.ruling == Ruling::kFailed ? cleared_.contains(old.variant) : is_overturned_;
    });
    if (IsVote() && any_wrong_ && reference_ruling_ == Ruling::kUnchecked)
      cast_doubt(verdicts_.by_variant);
  }

  // A batch says nothing of the variants of other batches.
  void ForgetLosses() {
    if (!index_.sharing().HasLostLeaseOn(witness_.device_class, contest_.problem)) return;
    for (const KernelInfo& variant : contest_.catalogue->kernels()) {
      if (order_.is_batch && !reported_.contains(&variant)) continue;
      LostLease loss{witness_.device_class, contest_.problem, variant.id};
      if (index_.sharing().lost_leases().contains(loss))
        changes_.push_back({std::move(loss), /*erase=*/true});
    }
  }

  bool IsDeclared(const ImplId& kernel) {
    if (declared_.empty()) {
      for (const KernelInfo& variant : contest_.catalogue->kernels()) declared_.insert(variant.id);
    }
    return declared_.contains(kernel);
  }

  bool IsClearedElsewhere(const ImplId& kernel) const {
    return contest_.context != 0 && std::ranges::any_of(all_verdicts_, [&](const Verdicts* other) {
             const VariantVerdict* verdict = other->On(kernel);
             return other->context != contest_.context && other->context != 0 &&
                    verdict != nullptr && verdict->ruling != Ruling::kFailed;
           });
  }

  uint8_t RetakesSoFar(const ImplId& kernel) const {
    uint8_t most = 0;
    const auto kernel_of = [](const Observation& seen) -> const ImplId& { return *seen.kernel; };
    for (const Observation& earlier :
         std::ranges::equal_range(history_, kernel, std::less<>(), kernel_of))
      most = std::max(most, earlier.value.retakes);
    return most;
  }

  // Into the index's order. A finding is large, so each is moved only once.
  void SortFindings() {
    std::vector<std::pair<uint64_t, Finding*>> by_revision;
    by_revision.reserve(findings_.size());
    for (Finding& finding : findings_)
      by_revision.emplace_back(finding.first.kernel_revision_hash, &finding);
    std::ranges::sort(by_revision);
    std::vector<Finding> sorted;
    sorted.reserve(findings_.size());
    for (const auto& [revision, finding] : by_revision) sorted.push_back(std::move(*finding));
    findings_ = std::move(sorted);
  }

  void MergeVerdicts() {
    std::ranges::sort(new_verdicts_, {}, &VariantVerdict::variant);
    std::vector<VariantVerdict> merged;
    std::ranges::set_union(new_verdicts_, verdicts_.by_variant, std::back_inserter(merged), {},
                           &VariantVerdict::variant, &VariantVerdict::variant);
    verdicts_.by_variant = std::move(merged);
  }

  void EraseOutdated() {
    const auto finding_on = [this](const Observation& earlier) {
      const auto now =
          std::ranges::equal_range(findings_, *earlier.kernel, std::less<>(), &Finding::first);
      return now.empty() ? nullptr : &now.front().second;
    };
    // With no contexts to keep verdicts apart, a new reference that overturns one makes the old
    // reference count as new in its turn.
    const bool overturned =
        contest_.context == 0 && std::ranges::any_of(history_, [&](const Observation& earlier) {
          const Measurement* now = finding_on(earlier);
          return now != nullptr &&
                 (now->failure == Failure::kWrong) != (earlier.value.failure == Failure::kWrong);
        });
    for (const Observation& earlier : history_) {
      const bool is_cleared = cleared_.contains(earlier.kernel->kernel_revision_hash);
      const bool outdated = IsVerdict(earlier.value)
                                ? is_cleared || finding_on(earlier) != nullptr
                                : overturned && earlier.value.failure == Failure::kNone &&
                                      !IsDeclared(*earlier.kernel);
      if (outdated) changes_.push_back(Erasure(witness_.device_class, contest_.problem, earlier));
    }
  }

  // What a tuning run makes needless.
  void EraseStandIns() {
    const std::string& device_class = witness_.device_class;
    for (const UntimedPick* pick : index_.UntimedPicks(device_class, contest_.problem)) {
      if (IsDeclared(pick->kernel)) changes_.push_back({*pick, true});
    }
    if (const auto* order = index_.table<RetimeOrder>().Find({device_class, contest_.problem}))
      changes_.push_back({*order, /*erase=*/true});
  }

  const Contest& contest_;
  const Index& index_;
  const LeaseOrder& order_;
  Witness witness_;
  std::span<const Observation> history_;
  std::vector<const Verdicts*> all_verdicts_;
  Verdicts verdicts_;
  absl::flat_hash_set<absl::string_view> entrants_;
  absl::flat_hash_set<ImplId> declared_;  // Filled on first use, which is rare.
  absl::flat_hash_set<const KernelInfo*> reported_;
  std::vector<VariantVerdict> new_verdicts_;
  std::vector<Finding> findings_;
  std::optional<Finding> anchor_;
  std::optional<UntimedPick> checked_;
  bool any_failed_ = false;
  bool any_wrong_ = false;
  bool is_overturned_ = false;
  Ruling reference_ruling_ = Ruling::kPassed;
  absl::flat_hash_set<uint64_t> cleared_;  // Revisions whose stored failures no longer hold.
  std::vector<Change> changes_;
};

}  // namespace

bool IsVerdict(const Measurement& failed) {
  return (failed.failure == Failure::kWrong || failed.failure == Failure::kError) &&
         !IsImportHost(failed.host);
}

Verdicts OwnVerdicts(const Contest& contest, const Index& index) {
  const Verdicts none{contest.catalogue->class_name(), contest.problem, contest.context};
  const Verdicts* stored = index.table<Verdicts>().Find(none);
  return stored == nullptr ? none : *stored;
}

absl::StatusOr<std::vector<Change>> ResultChanges(const Contest& contest, const Index& index,
                                                  const LeaseOrder& order, const std::string& host,
                                                  std::vector<VariantResult> results) {
  LeaseReport report(contest, index, order, host);
  for (VariantResult& result : results) KJ_RETURN_IF_ERROR(report.Add(std::move(result)));
  return std::move(report).Changes();
}

}  // namespace kjudge
