#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "kernels/core/spelling.h"
#include "kernels/ranking/plan.h"

namespace kjudge {

// Has a kernel for every problem that type-checks, at 100 ns, unless it is told otherwise.
struct PlanWorld {
  absl::StatusOr<GraphPlan> Plan(const std::string& text, Fusion fusion) {
    KJ_ASSIGN_OR_RETURN(const Graph graph, ParseGraph(text, "g.txt"));
    const auto supports = [this](absl::string_view op, const DTypes& dtypes) {
      ++questions;
      return !unsupported.contains(absl::StrCat(op, " ", FormatDTypes(dtypes)));
    };
    const auto rank = [&](const CheckedProblem& problem) {
      RankedList list{.problem = FormatProblem(problem), .no_kernel = "no kernel"};
      ++ranked[list.problem];
      if (!supports(problem.op(), problem.dtypes()) || rejected.contains(list.problem)) return list;
      list.no_kernel.clear();
      const auto found = prices.find(list.problem);
      list.candidates.push_back({.impl_id = {.backend = device.substr(0, device.find(':'))},
                                 .device = device,
                                 .evidence = evidence,
                                 .total_ns = found == prices.end() ? price() : found->second});
      return list;
    };
    return PlanGraph(graph, fusion, {.supports = supports, .rank = rank});
  }

  std::set<std::string> unsupported;  // "neg f32 f32".
  std::set<std::string> rejected;     // Problems, as they are spelled.
  std::map<std::string, int64_t> prices;
  std::function<int64_t()> price = [] { return 100; };  // Of the other problems.
  std::string device = "cpu";
  Evidence evidence = Evidence::kEstimated;

  int64_t questions = 0;
  std::map<std::string, int> ranked;
};

}  // namespace kjudge
