#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/core/op_fusion.h"
#include "kernels/ranking/plan.h"

namespace kjudge {

using ValueIndices = std::vector<size_t>;
// The dtypes that some values would have after a rewrite.
using Retyping = std::map<size_t, DType>;

struct DraftValue {
  const OpDefinition* op = nullptr;  // Null for an input, and once dropped.
  Attributes attributes;
  ValueIndices inputs;
  Operand operand;
  std::set<size_t> consumers;    // A node that takes it twice counts once.
  bool stands_for_cast = false;  // A copy, in place of a redundant cast that was an output.
  std::string dropped;           // Why, if it was.

  bool is_node() const { return op != nullptr; }
  bool is_cast() const { return is_node() && IsCast(*op); }
  DType dtype() const { return operand.dtype; }
};

// A graph while its casts are fused. Values keep their indices, and every node type-checks between
// rewrites. The graph and the oracle must outlive it.
class Draft {
 public:
  Draft(const Graph& graph, const KernelOracle& oracle);

  size_t size() const { return values_.size(); }
  const DraftValue& operator[](size_t index) const { return values_[index]; }
  const GraphValue& written(size_t index) const { return graph_[index]; }
  const DraftValue& SourceOf(size_t cast) const { return values_[values_[cast].inputs[0]]; }
  // The oracle's first error. After one, no problem has a kernel.
  const absl::Status& status() const { return status_; }

  // The node's problem over other inputs, if that type-checks.
  std::optional<CheckedProblem> ProblemWith(size_t node, const ValueIndices& inputs,
                                            const Retyping& retyping = {}) const;
  // The node's inputs with each non-empty set of the eligible casts replaced by their sources,
  // since operands that must agree in dtype can only lose their casts together. All go first.
  std::vector<ValueIndices> Bypasses(size_t node, absl::FunctionRef<bool(size_t)> eligible) const;

  // Null without a kernel.
  const Candidate* PickFor(const std::optional<CheckedProblem>& problem);
  const Candidate* PickOf(size_t node) { return PickFor(ProblemWith(node, values_[node].inputs)); }
  bool CanCopy(const Operand& operand);
  const RankedList& ListOf(size_t node);

  // Drops the casts that this leaves without a consumer, for `reason`.
  void Rewire(size_t node, ValueIndices inputs, const std::string& reason);
  void ReplaceWithCopy(size_t cast, size_t source, const std::string& reason);
  void Retype(const Retyping& retyping);
  // Leaves each node's result on the device of its pick, so that transfers are priced once.
  void PlaceResults();

 private:
  const RankedList& Ranked(const CheckedProblem& problem);

  const Graph& graph_;
  const KernelOracle& oracle_;
  std::vector<DraftValue> values_;
  std::unordered_map<std::string, RankedList> lists_;  // By spelling. References are stable.
  absl::Status status_;
};

}  // namespace kjudge
