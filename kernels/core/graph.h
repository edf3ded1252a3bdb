#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/core/problem.h"

namespace kjudge {

// An input of a graph, or a node and its result.
struct GraphValue {
  std::string name;
  int line = 0;
  Operand operand;
  // Only a node has these. Its inputs are indices of earlier values.
  std::optional<CheckedProblem> problem;
  std::vector<size_t> inputs;
};

// In the order written. The outputs are the nodes that no other node uses.
using Graph = std::vector<GraphValue>;

// Reads "NAME = OPERAND" and "NAME = OP NAME... ATTR=VALUE..." lines; docs/plan.md has the grammar.
// It stops at the first bad line, since later ones depend on it.
absl::StatusOr<Graph> ParseGraph(absl::string_view text, absl::string_view file_name);

absl::Status CheckGraphBytes(absl::string_view text, absl::string_view file_name);

}  // namespace kjudge
