#include "server/sharing/contest.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "kernels/core/limits.h"
#include "kernels/core/status.h"
#include "kernels/core/text.h"
#include "kernels/ranking/combine.h"
#include "server/findings.h"
#include "server/placements.h"
#include "server/tuning/worth_tuning.h"

namespace kjudge {
namespace {

// What the store knows of one variant on one problem.
struct VariantRecord {
  VariantRecord(const KernelInfo& variant, const CombinedTimings& timings,
                const Standings& standings)
      : name(&variant.name),
        timing(FindTiming(timings, variant.id)),
        timed(timing != nullptr && timing->timed),
        banned(standings.IsBanned(variant.id.op, variant.name)),
        unusable(timed ? nullptr : standings.AnyQuarantineOf(variant.id)) {
    if (timing == nullptr) return;
    for (const Observation& observation : timing->observations) {
      if (observation.value.failure == Failure::kNone) continue;
      unusable = &observation.value.reason;
      wrong = observation.value.failure == Failure::kWrong;
    }
  }

  const std::string* name;
  const CombinedTiming* timing;
  bool timed;
  bool banned;
  const std::string* unusable;  // Why.
  bool wrong = false;
};

// In place of tuning a problem on which nothing has been tried, where a prediction allows.
std::optional<LeaseOrder> CheckOfPrediction(const Contest& contest, const Index& index,
                                            const std::vector<VariantRecord>& records,
                                            const RankedList& ranked) {
  const Candidate& first = ranked.candidates.at(0);
  const auto tried = [](const VariantRecord& record) { return record.timing != nullptr; };
  if (first.evidence != Evidence::kPredicted || std::ranges::any_of(records, tried) ||
      index.table<RetimeOrder>().Find({contest.catalogue->class_name(), contest.problem}) !=
          nullptr)
    return std::nullopt;
  // A checked pick stands until there is a variant that nothing is known of.
  if (first.verified && first.confidence > 0) return LeaseOrder{};
  if (!IsConfident(first)) return std::nullopt;
  for (const VariantRecord& record : records) {
    const auto runs_nearby = [&](const Candidate& candidate) {
      return candidate.name == *record.name && candidate.evidence == Evidence::kPredicted;
    };
    if (record.unusable == nullptr &&
        (!contest.any_reference || std::ranges::any_of(ranked.candidates, runs_nearby)))
      return LeaseOrder{.reference = *record.name, .entrants = {first.name}, .check_only = true};
    if (!contest.any_reference) break;
  }
  return std::nullopt;
}

void PutLikeliestFirst(const RankedList& ranked, std::vector<std::string>& entrants) {
  absl::flat_hash_map<std::string, ptrdiff_t> places;
  for (const Candidate& candidate : ranked.candidates)
    places.emplace(candidate.name, std::ssize(places) - std::ssize(ranked.candidates));
  std::ranges::stable_sort(entrants, {}, [&places](const std::string& name) {
    const auto place = places.find(name);
    return place == places.end() ? 0 : place->second;
  });
}

// What a tuning run makes needless.
void EraseStandIns(const Contest& contest, const Index& index, std::vector<Change>& changes) {
  const std::string& device_class = contest.catalogue->class_name();
  for (const UntimedPick* pick : index.UntimedPicks(device_class, contest.problem)) {
    if (contest.catalogue->Find(pick->kernel) != nullptr) changes.push_back({*pick, true});
  }
  if (const auto* order = index.table<RetimeOrder>().Find({device_class, contest.problem}))
    changes.push_back({*order, /*erase=*/true});
}

}  // namespace

std::string Contest::Key() const { return absl::StrCat(catalogue->id(), " ", problem); }

absl::StatusOr<const KernelInfo*> Contest::Variant(const std::string& name) const {
  const auto found = std::ranges::find(catalogue->kernels(), name, &KernelInfo::name);
  if (found != catalogue->kernels().end()) return &*found;
  return Invalid("the variant ", Quoted(name), " was not declared for ", problem);
}

absl::StatusOr<LeaseOrder> Contest::Plan(const Index& index, const RankedList& ranked) const {
  const CombinedTimings timings = Combine(index.Observations(catalogue->class_name(), problem));
  std::vector<VariantRecord> records;
  for (const KernelInfo& variant : catalogue->kernels())
    records.emplace_back(variant, timings, index.standings());
  if (std::optional<LeaseOrder> check = CheckOfPrediction(*this, index, records, ranked))
    return *std::move(check);
  const auto reference = std::ranges::find(records, nullptr, &VariantRecord::unusable);
  if (reference == records.end()) return LeaseOrder{};
  // Verdicts against an earlier reference are taken again, whichever way they went.
  const bool new_reference = !reference->timed && !reference->banned;
  LeaseOrder order{.reference = *reference->name};
  int64_t anchor_ns = kUnbounded;
  for (const VariantRecord& record : records) {
    const bool usable = record.unusable == nullptr;
    if (record.banned || (!usable && !(record.wrong && new_reference))) continue;
    if (!usable || !record.timed) {
      order.entrants.push_back(*record.name);
      continue;
    }
    if (new_reference) order.rechecks.push_back(*record.name);
    // The reference has to run anyway.
    const int64_t cost = &record == &*reference ? 0 : record.timing->kernel_ns;
    if (cost < anchor_ns) order.anchor = *record.name;
    anchor_ns = std::min(anchor_ns, cost);
  }
  PutLikeliestFirst(ranked, order.entrants);
  const std::string* passed_over = records[0].unusable;
  if (order.entrants.empty() || passed_over == nullptr || any_reference) return order;
  const KernelInfo& first = catalogue->kernels()[0];
  return Error(absl::StatusCode::kFailedPrecondition, "nothing can be checked for ", problem,
               ", since its reference ", first.name, " has failed: ", *passed_over,
               "; fix it, put another variant first, or run: kjudge unban ", first.id.op, " ",
               first.name);
}

absl::StatusOr<std::vector<Change>> Contest::ResultChanges(
    const Index& index, const LeaseOrder& order, const std::string& host,
    std::vector<VariantResult> results) const {
  const std::string& device_class = catalogue->class_name();
  std::vector<Finding> findings;
  std::optional<Finding> anchor;
  std::optional<UntimedPick> checked;
  absl::flat_hash_set<ImplId> reported;
  for (auto& [name, value] : results) {
    KJ_ASSIGN_OR_RETURN(const KernelInfo* variant, Variant(name));
    if (!reported.insert(variant->id).second)
      return Invalid("the variant ", name, " is reported twice");
    if (IsBarePass(value)) {
      if (!order.check_only || name != order.entrants.at(0))
        return Invalid("the variant ", name, " needs a timing, since its lease is not a check");
      const uint64_t reference = catalogue->kernels()[0].id.kernel_revision_hash;
      checked = {device_class, problem, variant->id, reference, host};
      continue;
    }
    const bool is_anchor = name == order.anchor && value.failure == Failure::kNone;
    (is_anchor ? anchor.emplace() : findings.emplace_back()) = {variant->id, std::move(value)};
  }
  const std::span<const Observation> history = index.Observations(device_class, problem);
  const bool overturned = std::ranges::any_of(history, [&](const Observation& earlier) {
    const auto now = std::ranges::find(findings, *earlier.kernel, &Finding::first);
    return now != findings.end() &&
           (now->second.failure == Failure::kWrong) != (earlier.value.failure == Failure::kWrong);
  });
  std::vector<Change> changes;
  for (const Observation& earlier : history) {
    // If a new reference has overturned a verdict, the old one has to count as new in its turn.
    const bool outdated = earlier.value.failure == Failure::kWrong
                              ? reported.contains(*earlier.kernel)
                              : overturned && earlier.value.failure == Failure::kNone &&
                                    catalogue->Find(*earlier.kernel) == nullptr;
    if (outdated) changes.push_back(Erasure(device_class, problem, earlier));
  }
  for (const KernelInfo& variant : catalogue->kernels()) {
    LostLease loss{device_class, problem, variant.id};
    if (index.sharing().lost_leases().contains(loss)) changes.push_back({std::move(loss), true});
  }
  // If the reference failed, the check showed nothing.
  if (checked && findings.empty()) {
    changes.push_back({*std::move(checked)});
  } else {
    EraseStandIns(*this, index, changes);
  }
  AddRunChanges({device_class, host}, problem, std::move(findings), anchor, changes);
  return changes;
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

std::vector<Change> RetimeChanges(const Index& index, const std::string& device_class,
                                  const std::string& problem) {
  std::vector<Change> changes = {{RetimeOrder{device_class, problem}}};
  for (const UntimedPick* pick : index.UntimedPicks(device_class, problem))
    changes.push_back({*pick, /*erase=*/true});
  for (const Observation& observation : index.Observations(device_class, problem)) {
    const Failure failure = observation.value.failure;
    if (failure != Failure::kCrash && failure != Failure::kHang) {
      changes.push_back(Erasure(device_class, problem, observation));
    }
  }
  return changes;
}

}  // namespace kjudge
