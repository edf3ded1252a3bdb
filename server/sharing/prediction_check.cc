#include "server/sharing/prediction_check.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "kernels/ranking/search/space.h"

namespace kjudge {
namespace {

// Of those that have run on the neighbours. Configs that are alike tend to share their faults.
std::string MostUnlikeTheLeader(const RankedList& ranked) {
  constexpr size_t kMostCompared = 256;
  std::vector<std::string> names;
  for (const Candidate& candidate : ranked.candidates | std::views::take(kMostCompared)) {
    if (candidate.evidence == Evidence::kPredicted) names.push_back(candidate.name);
  }
  const SearchSpace space(names);
  const auto unlikeness = [&space](uint32_t place) {
    return std::pair(space.StepsBetween(0, place), space.DistanceBetween(0, place));
  };
  return names[std::ranges::max(std::views::iota(0U, static_cast<uint32_t>(names.size())), {},
                                unlikeness)];
}

// The order is the same on every problem, so that most jurors are compiled already.
JuryPanel JuryFor(const Contest& contest, const SearchLimits& limits,
                  const std::vector<VariantRecord>& records) {
  if (records.size() <= kMaxTimedWhole || limits.budget_ns > 0) return {};
  const bool is_cut = limits.CountsJurors(records.size());
  if (is_cut && limits.trials < kLeastTrialsForAJury) return {};
  JuryPanel panel{.members = std::vector<uint32_t>(records.size()), .is_whole = !is_cut};
  std::iota(panel.members.begin(), panel.members.end(), 0);
  std::ranges::sort(panel.members | std::views::drop(1), {}, [&](uint32_t variant) {
    return contest.catalogue->kernels()[variant].id.kernel_revision_hash;
  });
  std::erase_if(panel.members, [&](uint32_t variant) {
    return records[variant].banned || records[variant].unusable != nullptr;
  });
  if (is_cut) panel.members.resize(std::min<size_t>(panel.members.size(), limits.trials));
  panel.is_due = true;
  return panel;
}

}  // namespace

std::optional<LeaseOrder> CheckOfPrediction(const Contest& contest, const Index& index,
                                            const std::vector<VariantRecord>& records,
                                            const RankedList& ranked) {
  const Candidate& first = ranked.candidates.at(0);
  const auto tried = [](const VariantRecord& record) { return record.timing != nullptr; };
  if (contest.least_confidence > 1 || first.evidence != Evidence::kPredicted ||
      std::ranges::any_of(records, tried) ||
      index.table<RetimeOrder>().Find({contest.catalogue->class_name(), contest.problem}) !=
          nullptr)
    return std::nullopt;
  // A checked pick stands until there is a variant that nothing is known of.
  if (first.cleared() && (first.confidence > 0 || contest.least_confidence == 0))
    return LeaseOrder{};
  if (!IsConfident(first, contest.least_confidence)) return std::nullopt;
  LeaseOrder order{.entrants = {first.name}, .check_only = true};
  if (contest.any_reference && contest.search) {
    order.reference = MostUnlikeTheLeader(ranked);
    order.jury = JuryFor(contest, *contest.search, records);
    return order;
  }
  absl::flat_hash_set<absl::string_view> run_nearby;
  for (const Candidate& candidate : ranked.candidates) {
    if (candidate.evidence == Evidence::kPredicted) run_nearby.insert(candidate.name);
  }
  for (const VariantRecord& record : records) {
    order.reference = *record.name;
    if (record.unusable == nullptr && (!contest.any_reference || run_nearby.contains(*record.name)))
      return order;
    if (!contest.any_reference) break;
  }
  return std::nullopt;
}

}  // namespace kjudge
