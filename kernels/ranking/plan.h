#pragma once

#include <functional>

#include "kernels/core/graph.h"
#include "kernels/core/graph_plan.h"

namespace kjudge {

// What a plan needs to know of the kernels.
struct KernelOracle {
  // Whether any backend has a kernel. `dtypes` are the inputs', then the output's.
  std::function<bool(absl::string_view op, const DTypes& dtypes)> supports;
  // Asked once for each distinct problem, so that a plan rests on one set of prices. A problem
  // without a kernel is a list without candidates; an error fails the plan.
  std::function<absl::StatusOr<RankedList>(const CheckedProblem&)> rank;
};

// Fuses casts, and ranks the nodes that remain. Pure, and near-linear in the graph's size.
absl::StatusOr<GraphPlan> PlanGraph(const Graph& graph, Fusion fusion, const KernelOracle& oracle);

}  // namespace kjudge
