#include "server/sharing/contest.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "kernels/base/limits.h"
#include "kernels/base/status.h"
#include "kernels/base/text.h"
#include "server/dispatch/placements.h"
#include "server/records/findings.h"
#include "server/sharing/lease_results.h"
#include "server/sharing/prediction_check.h"
#include "server/sharing/variant_records.h"

namespace kjudge {
namespace {

void PutLikeliestFirst(const RankedList& ranked, std::vector<std::string>& entrants) {
  if (entrants.size() < 2) return;
  absl::flat_hash_map<absl::string_view, ptrdiff_t> places;
  for (const Candidate& candidate : ranked.candidates)
    places.emplace(candidate.name, std::ssize(places) - std::ssize(ranked.candidates));
  std::ranges::stable_sort(entrants, {}, [&places](const std::string& name) {
    const auto place = places.find(name);
    return place == places.end() ? 0 : place->second;
  });
}

std::vector<std::string> WitnessesFor(const RankedList& ranked, bool is_searched) {
  std::vector<std::string> names;
  for (const Candidate& candidate : ranked.candidates | std::views::take(6)) {
    // Of thousands, the few that are predicted to be fastest may all be wrong, and get no vote.
    if (!is_searched || candidate.evidence == Evidence::kMeasured) names.push_back(candidate.name);
  }
  return names;
}

// Configs judge each other, so one that was outvoted has a say again when a new one comes.
void ReopenVote(const std::vector<VariantRecord>& records, LeaseOrder& order) {
  const auto is_outvoted = [](const VariantRecord& r) { return r.wrong && !r.banned; };
  if (order.entrants.empty() || std::ranges::none_of(records, is_outvoted)) return;
  const absl::flat_hash_set<std::string> entered(order.entrants.begin(), order.entrants.end());
  order.rechecks.clear();
  for (const VariantRecord& record : records) {
    if (record.banned || entered.contains(*record.name)) continue;
    if (record.wrong) order.entrants.push_back(*record.name);
    if (record.unusable == nullptr) order.rechecks.push_back(*record.name);
  }
}

// Enters the variants with no usable result, or else those whose timings are contended.
LeaseOrder TuningOrder(const std::vector<VariantRecord>& records, const VariantRecord& reference,
                       bool retake) {
  // Verdicts against an earlier reference are taken again, whichever way they went.
  const bool new_reference = !reference.timed && !reference.banned;
  LeaseOrder order{.reference = *reference.name, .retake = retake};
  std::pair<bool, int64_t> anchor_cost{true, kUnbounded};
  for (const VariantRecord& record : records) {
    const bool usable = record.unusable == nullptr;
    if (record.banned || (!usable && !(record.wrong && new_reference))) continue;
    if (!usable || !record.timed || (retake && record.WantsRetake())) {
      order.entrants.push_back(*record.name);
      continue;
    }
    if (new_reference || !record.judged) order.rechecks.push_back(*record.name);
    // The reference has to run anyway.
    const std::pair cost(record.timing->contended,
                         &record == &reference ? 0 : record.timing->kernel_ns);
    if (cost < anchor_cost) order.anchor = *record.name;
    anchor_cost = std::min(anchor_cost, cost);
  }
  return order.entrants.empty() ? LeaseOrder{} : order;
}

std::optional<LeaseOrder> StartOfSearch(const Contest& contest, const Index& index,
                                        const std::vector<VariantRecord>& records,
                                        const RankedList& ranked) {
  if (!contest.search || !contest.search->AppliesTo(records.size())) return std::nullopt;
  const SearchLimits limits = *contest.search;
  const SearchRecord* record = index.table<SearchRecord>().Find(
      {contest.catalogue->class_name(), contest.problem, contest.catalogue->id()});
  const int64_t timed = std::ranges::count_if(records, &VariantRecord::HasTime);
  if (record != nullptr && timed > 0 && !limits.GoesBeyond(*record, timed)) {
    if (!record->is_vote_cut_short || limits.BindsJury(records.size())) return std::nullopt;
  }
  return LeaseOrder{.entrants = {ranked.candidates.at(0).name}, .starts_search = true};
}

// After a search, only these are still of concern: the reference, the leader, and its near rivals.
std::vector<VariantRecord> FrontRunners(const Contest& contest, const RankedList& ranked,
                                        const std::vector<VariantRecord>& records) {
  constexpr size_t kMost = 4;
  const KernelInfo* first = contest.catalogue->kernels().data();
  std::vector<VariantRecord> few;
  const bool needs_default =
      !contest.any_reference || std::ranges::none_of(records, &VariantRecord::HasTime);
  if (needs_default) few.push_back(records[0]);
  for (const Candidate& candidate : ranked.candidates | std::views::take(kMost)) {
    const ptrdiff_t place = contest.by_name.at(candidate.name) - first;
    const bool counts = records[place].timed || &candidate == ranked.candidates.data();
    if (counts && (place > 0 || !needs_default)) few.push_back(records[place]);
  }
  if (!needs_default) std::ranges::stable_partition(few, &VariantRecord::timed);
  return few;
}

}  // namespace

std::string Contest::HelpersKey(const std::string& device_uuid) const {
  return absl::StrCat(Key(Errand::kFillGaps), " on ", device_uuid);
}

std::string Contest::Key(Errand errand) const {
  // Ranks that only check their job's pick need not wait for each other.
  return absl::StrCat(catalogue->id(), " ", problem,
                      errand == Errand::kCheckPick ? absl::StrCat(" ", context) : "");
}

absl::StatusOr<const KernelInfo*> Contest::Variant(const std::string& name) const {
  if (const auto found = by_name.find(name); found != by_name.end()) return found->second;
  return Invalid("the variant ", Quoted(name), " was not declared for ", problem);
}

absl::StatusOr<LeaseOrder> Contest::Plan(const Index& index, const RankedList& ranked,
                                         Errand errand) const {
  const VariantRecords known(*this, index);
  const Verdicts verdicts = OwnVerdicts(*this, index);
  const bool is_searched = search && search->AppliesTo(known.all().size());
  const bool has_times = std::ranges::any_of(known.all(), &VariantRecord::HasTime);
  const bool is_narrowed = is_searched && (has_times || errand == Errand::kTryReplacement);
  const std::vector<VariantRecord> records =
      is_narrowed ? FrontRunners(*this, ranked, known.all()) : known.all();
  const auto reference = std::ranges::find(records, nullptr, &VariantRecord::unusable);
  if (reference == records.end()) return LeaseOrder{};
  LeaseOrder order;
  if (errand != Errand::kCheckPick) {
    std::optional<LeaseOrder> instead = CheckOfPrediction(*this, index, known.all(), ranked);
    if (!instead && errand != Errand::kTryReplacement)
      instead = StartOfSearch(*this, index, known.all(), ranked);
    order = instead ? *std::move(instead) : TuningOrder(records, *reference, /*retake=*/false);
  }
  // A job's pick that was never tried is a default that it took for want of time.
  const Candidate& leader = ranked.candidates.at(0);
  const bool tried = leader.evidence == Evidence::kMeasured ||
                     !index.UntimedPicks(catalogue->class_name(), problem).empty();
  if (order.empty() && context != 0 && tried && verdicts.On(leader.impl_id) == nullptr) {
    order = CheckOfPredictedConfig(*this, known.all(), ranked)
                .value_or(LeaseOrder{.reference = *reference->name, .rechecks = {leader.name}});
  }
  if (order.empty() && errand == Errand::kRetakeAsWell && leader.evidence == Evidence::kMeasured) {
    order = TuningOrder(records, *reference, /*retake=*/true);
    order.incumbent = leader.impl_id;
  }
  PutLikeliestFirst(ranked, order.entrants);
  if (any_reference) order.witnesses = WitnessesFor(ranked, is_searched);
  if (any_reference && !order.check_only && !is_searched) ReopenVote(records, order);
  const std::string* passed_over = records[0].unusable;
  if (order.empty() || passed_over == nullptr || any_reference) return order;
  if (order.retake) return LeaseOrder{};
  const KernelInfo& first = catalogue->kernels()[0];
  return Error(absl::StatusCode::kFailedPrecondition, "nothing can be checked for ", problem,
               ", since its reference ", first.name, " has failed: ", *passed_over,
               "; fix it, put another variant first, or run: kjudge unban ", first.id.op, " ",
               first.name);
}

std::vector<Change> Contest::LossChanges(const Index& index, const KernelInfo& variant,
                                         const std::string& host, Failure how,
                                         bool lost_before) const {
  constexpr size_t kMostRemembered = 16'384;
  const std::set<LostLease>& losses = index.sharing().lost_leases();
  const LostLease loss{catalogue->class_name(), problem, variant.id};
  // Without its reference an op can take no new problem, so that answers only for this one.
  const bool is_reference = !any_reference && &variant == catalogue->kernels().data();
  const bool second = losses.contains(loss) || (lost_before && !is_reference);
  std::vector<Change> changes = {{loss, /*erase=*/second}};
  if (!second) {
    if (losses.size() >= kMostRemembered) changes.push_back({*losses.begin(), /*erase=*/true});
    return changes;
  }
  const std::string reason = absl::StrCat("two leases were lost while it ran; the second process ",
                                          how == Failure::kHang ? "hung" : "crashed or was killed");
  AddRunChanges({loss.device_class, host}, problem,
                {{variant.id, {.failure = how, .reason = reason}}}, std::nullopt, changes);
  if (is_reference) {
    std::erase_if(changes, [](const Change& change) {
      return std::holds_alternative<Quarantine>(change.fact);
    });
  }
  return changes;
}

std::vector<Change> Contest::PardonChanges(const Index& index, const KernelInfo& variant) const {
  const LostLease loss{catalogue->class_name(), problem, variant.id};
  std::vector<Change> changes;
  if (index.sharing().lost_leases().contains(loss)) changes.push_back({loss, /*erase=*/true});
  for (const Observation& seen : index.Observations(loss.device_class, problem)) {
    const bool is_loss =
        seen.value.failure == Failure::kHang || seen.value.failure == Failure::kCrash;
    if (is_loss && *seen.kernel == variant.id)
      changes.push_back(Erasure(loss.device_class, problem, seen));
  }
  if (const KernelStanding* standing = index.standings().Of(variant.id)) {
    for (const auto& [host, reason] : standing->quarantines) {
      if (reason.ends_with(" on " + problem))
        changes.push_back({Quarantine{variant.id, host}, /*erase=*/true});
    }
  }
  return changes;
}

absl::StatusOr<std::vector<Change>> DeclarationChanges(const Index& index,
                                                       const StoredDeclaration& declared) {
  const SharingIndex& sharing = index.sharing();
  const std::string& device_class = declared.catalogue->class_name();
  const std::span<const StoredDeclaration> known = sharing.DeclarationsOf(declared.declaration.op);
  const auto newest = std::ranges::find_if(known, [&](const StoredDeclaration& stored) {
    return stored.catalogue->class_name() == device_class &&
           stored.declaration.dtypes == declared.declaration.dtypes &&
           stored.declaration.threads == declared.declaration.threads;
  });
  std::vector<Change> changes;
  if (newest != known.end() && newest->id == declared.id) return changes;
  KJ_RETURN_IF_ERROR(CheckRoomForClass(device_class, index));
  if (known.size() >= kMaxDeclarationsPerOp) changes.push_back({known.back(), /*erase=*/true});
  if (known.empty() && sharing.ops().size() >= kMaxExternalOps) {
    const auto oldest =
        std::ranges::min_element(sharing.ops(), {}, [](const auto& op) { return op.second.order; });
    for (const StoredDeclaration& stored : oldest->second.declarations) {
      changes.push_back({stored, /*erase=*/true});
    }
  }
  changes.push_back({declared});
  return changes;
}

}  // namespace kjudge
