#include <algorithm>

#include "kernels/base/checked_math.h"
#include "kernels/ranking/fusion/cast_rules.h"
#include "kernels/ranking/fusion/rewrites.h"

namespace kjudge {
namespace {

// A node over narrower inputs, with the same result.
struct Fold {
  size_t node = 0;
  ValueIndices inputs;
  int64_t total_ns = 0;
};

int64_t CurrentNs(Draft& draft, size_t node) {
  const Candidate* pick = draft.PickOf(node);
  return pick == nullptr ? kUnbounded : pick->total_ns;
}

bool KeepsValues(const Draft& draft, size_t cast, size_t node) {
  const DType narrow = draft.SourceOf(cast).dtype();
  const DType wide = draft[cast].dtype();
  if (narrow == wide) return false;
  return draft[node].is_cast() ? CanSkipMiddle(narrow, wide, draft[node].dtype())
                               : IsLossless(narrow, wide);
}

// The cheapest way for the node to do without the cast.
std::optional<Fold> CheapestFold(Draft& draft, size_t node, size_t cast) {
  std::optional<Fold> best;
  const auto eligible = [&](size_t input) { return KeepsValues(draft, input, node); };
  if (!eligible(cast)) return best;
  for (ValueIndices& inputs : draft.Bypasses(node, eligible)) {
    if (std::ranges::count(inputs, cast) > 0) continue;
    const std::optional<CheckedProblem> problem = draft.ProblemWith(node, inputs);
    if (!problem || problem->output().dtype != draft[node].dtype()) continue;
    const Candidate* pick = draft.PickFor(problem);
    if (pick == nullptr || pick->evidence == Evidence::kNone) continue;
    if (!best || pick->total_ns < best->total_ns)
      best = Fold{node, std::move(inputs), pick->total_ns};
  }
  return best;
}

// Whether the folds together cost less than their nodes, and the casts that only those use, do.
bool PayTogether(Draft& draft, const std::vector<Fold>& folds) {
  int64_t before = 0;
  int64_t after = 0;
  std::map<size_t, size_t> lost_consumers;
  std::set<size_t> still_used;
  for (const Fold& fold : folds) {
    before = SaturatingAdd(before, CurrentNs(draft, fold.node));
    after = SaturatingAdd(after, fold.total_ns);
    const ValueIndices& inputs = draft[fold.node].inputs;
    for (const size_t input : std::set(inputs.begin(), inputs.end())) ++lost_consumers[input];
    still_used.insert(fold.inputs.begin(), fold.inputs.end());
  }
  for (const auto& [cast, lost] : lost_consumers) {
    if (lost == draft[cast].consumers.size() && !still_used.contains(cast))
      before = SaturatingAdd(before, CurrentNs(draft, cast));
  }
  return after < before;
}

void ApplyFold(Draft& draft, const Fold& fold) {
  draft.Rewire(fold.node, fold.inputs,
               absl::StrCat("folded into ", draft.written(fold.node).name,
                            ", which takes the narrow input at a lower price"));
}

}  // namespace

void FoldIfCheaper(Draft& draft, size_t cast) {
  if (!draft[cast].is_cast()) return;
  // Folds that are slower than the wide kernel. Only saving the cast can pay for them.
  std::vector<Fold> slower;
  const std::set<size_t> consumers = draft[cast].consumers;
  for (const size_t node : consumers) {
    std::optional<Fold> fold = CheapestFold(draft, node, cast);
    if (!fold) continue;
    if (fold->total_ns < CurrentNs(draft, node)) {
      ApplyFold(draft, *fold);
    } else {
      slower.push_back(*std::move(fold));
    }
  }
  if (slower.size() != draft[cast].consumers.size() || !PayTogether(draft, slower)) return;
  for (const Fold& fold : slower) ApplyFold(draft, fold);
}

}  // namespace kjudge
