#include "kernels/ranking/plan.h"

#include "kernels/ranking/fusion/draft.h"
#include "kernels/ranking/fusion/rewrites.h"

namespace kjudge {
namespace {

void FuseCasts(Draft& draft, Fusion fusion) {
  for (size_t i = 0; i < draft.size(); ++i) DropIfRedundant(draft, i);
  if (fusion == Fusion::kRelaxed) {
    for (size_t i = 0; i < draft.size(); ++i) {
      DropIfRedundant(draft, i);  // A changed dtype can make a later cast redundant.
      RelaxInputs(draft, i);
    }
  }
  draft.PlaceResults();
  for (size_t i = 0; i < draft.size(); ++i) FoldIfCheaper(draft, i);
}

// The copy that stands for an output is needless if its source can be written there directly.
bool IsNeedlessCopy(const Draft& draft, size_t index) {
  if (!draft[index].stands_for_cast) return false;
  const DraftValue& source = draft[draft[index].inputs[0]];
  return source.is_node() && source.consumers.size() == 1;
}

// The value under whose name a node's result goes.
size_t NamesakeOf(const Draft& draft, size_t node) {
  const size_t consumer = draft[node].consumers.empty() ? node : *draft[node].consumers.begin();
  return IsNeedlessCopy(draft, consumer) ? consumer : node;
}

GraphPlan DescribePlan(const Graph& graph, Draft& draft) {
  GraphPlan plan;
  for (size_t i = 0; i < draft.size(); ++i) {
    const DraftValue& value = draft[i];
    if (!value.dropped.empty()) {
      plan.dropped.push_back({graph[i].name, graph[i].line, value.dropped});
    } else if (IsNeedlessCopy(draft, i)) {
      plan.dropped.push_back({graph[i].name, graph[i].line,
                              absl::StrCat("it equals ", graph[value.inputs[0]].name,
                                           ", whose node now produces ", graph[i].name)});
    } else if (value.is_node()) {
      const GraphValue& namesake = graph[NamesakeOf(draft, i)];
      PlannedNode node{.value = namesake.name,
                       .line = graph[i].line,
                       .list = draft.ListOf(i),
                       .dtype = value.dtype(),
                       .written_dtype = namesake.operand.dtype};
      for (const size_t input : value.inputs) node.inputs.push_back(graph[input].name);
      plan.nodes.push_back(std::move(node));
    }
  }
  return plan;
}

}  // namespace

absl::StatusOr<GraphPlan> PlanGraph(const Graph& graph, Fusion fusion, const KernelOracle& oracle) {
  Draft draft(graph, oracle);
  if (fusion != Fusion::kOff) FuseCasts(draft, fusion);
  draft.PlaceResults();
  GraphPlan plan = DescribePlan(graph, draft);
  KJ_RETURN_IF_ERROR(draft.status());
  return plan;
}

}  // namespace kjudge
