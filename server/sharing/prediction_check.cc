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

// The default, unless it fails here or failed on the neighbours.
const std::string* FirstThatRanNearby(const std::vector<VariantRecord>& records,
                                      const RankedList& ranked) {
  absl::flat_hash_set<absl::string_view> run_nearby;
  for (const Candidate& candidate : ranked.candidates) {
    if (candidate.evidence == Evidence::kPredicted) run_nearby.insert(candidate.name);
  }
  const auto first = std::ranges::find_if(records, [&](const VariantRecord& record) {
    return record.unusable == nullptr && run_nearby.contains(*record.name);
  });
  return first == records.end() ? nullptr : first->name;
}

// The order is the same on every problem, so that most jurors are compiled already.
JuryPanel JuryOf(const Contest& contest, const std::vector<VariantRecord>& records,
                 size_t most_members) {
  JuryPanel panel{.members = std::vector<uint32_t>(records.size())};
  std::iota(panel.members.begin(), panel.members.end(), 0);
  std::ranges::sort(panel.members | std::views::drop(1), {}, [&](uint32_t variant) {
    return contest.catalogue->kernels()[variant].id.kernel_revision_hash;
  });
  std::erase_if(panel.members, [&](uint32_t variant) {
    return records[variant].banned || records[variant].unusable != nullptr;
  });
  panel.is_whole = panel.members.size() <= most_members;
  if (!panel.is_whole) panel.members.resize(most_members);
  return panel;
}

}  // namespace

std::optional<LeaseOrder> CheckOfPredictedConfig(const Contest& contest,
                                                 const std::vector<VariantRecord>& records,
                                                 const RankedList& ranked) {
  constexpr int64_t kMostJurorsUnderALimit = 32;
  constexpr int64_t kLeastJurors = 14;
  constexpr int64_t kCompared = 3;
  const Candidate& leader = ranked.candidates.at(0);
  const std::string* first = FirstThatRanNearby(records, ranked);
  if (!contest.any_reference || leader.evidence != Evidence::kPredicted || first == nullptr)
    return std::nullopt;
  LeaseOrder order{.reference = *first, .entrants = {leader.name}, .check_only = true};
  if (!contest.search) return order;

  const SearchLimits& limits = *contest.search;
  const bool is_large = records.size() > kMaxTimedWhole;
  int64_t jurors = limits.BindsJury(records.size()) ? kMostJurorsUnderALimit : kUnbounded;
  if (limits.CountsJurors(records.size())) jurors = std::min(jurors, limits.trials - kCompared);
  // So short a search costs no more than a check that could be trusted.
  if (jurors < (is_large ? kLeastJurors : 0)) return std::nullopt;
  order.reference = MostUnlikeTheLeader(ranked);
  if (*first != order.reference && *first != leader.name) order.rechecks = {*first};
  order.jury = JuryOf(contest, records, static_cast<size_t>(jurors));
  order.jury.is_due = is_large;
  return order;
}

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
  if (contest.any_reference) return CheckOfPredictedConfig(contest, records, ranked);
  if (records[0].unusable != nullptr) return std::nullopt;
  return LeaseOrder{.reference = *records[0].name, .entrants = {first.name}, .check_only = true};
}

}  // namespace kjudge
