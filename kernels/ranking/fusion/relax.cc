#include "kernels/core/op_fusion.h"
#include "kernels/ranking/fusion/cast_rules.h"
#include "kernels/ranking/fusion/rewrites.h"

namespace kjudge {
namespace {

bool MayRelax(const Draft& draft, size_t cast) {
  const DType from = draft.SourceOf(cast).dtype();
  const DType to = draft[cast].dtype();
  // Earlier rewrites can change a cast's source, so it may protect range as written or as it is
  // now. No value then ends with less range than it was written with.
  const DType written_from = draft.written(draft.written(cast).inputs[0]).operand.dtype;
  return draft[cast].consumers.size() == 1 && IsFloat(from) && IsFloat(to) &&
         !WidensRange(from, to) && !WidensRange(written_from, to);
}

bool WouldRun(Draft& draft, const CheckedProblem& problem) {
  // A cast that has become an identity is dropped in its turn, or is at worst a copy.
  const Operand& first = problem.inputs()[0];
  const bool identity = IsCast(problem.definition()) && first.dtype == problem.output().dtype;
  return (identity && draft.CanCopy(first)) || draft.PickFor(problem) != nullptr;
}

// The dtypes that change if `start` takes these inputs, or nothing if some node would not run.
// A change stops at each cast, so the walks for different casts cover different nodes.
std::optional<Retyping> RetypingFrom(Draft& draft, size_t start, const ValueIndices& inputs) {
  Retyping retyping;
  std::set<size_t> pending = {start};
  while (!pending.empty()) {
    const size_t node = pending.extract(pending.begin()).value();
    const std::optional<CheckedProblem> problem =
        draft.ProblemWith(node, node == start ? inputs : draft[node].inputs, retyping);
    if (!problem || !WouldRun(draft, *problem)) return std::nullopt;
    if (problem->output().dtype == draft[node].dtype()) continue;
    retyping[node] = problem->output().dtype;
    pending.insert(draft[node].consumers.begin(), draft[node].consumers.end());
  }
  return retyping;
}

bool RelaxOnce(Draft& draft, size_t node) {
  const auto eligible = [&draft](size_t cast) { return MayRelax(draft, cast); };
  for (ValueIndices& inputs : draft.Bypasses(node, eligible)) {
    const std::optional<Retyping> retyping = RetypingFrom(draft, node, inputs);
    if (!retyping) continue;
    draft.Rewire(node, std::move(inputs),
                 absl::StrCat("its one consumer, ", draft.written(node).name,
                              ", has a kernel at the source's dtype"));
    draft.Retype(*retyping);
    return true;
  }
  return false;
}

}  // namespace

void RelaxInputs(Draft& draft, size_t node) {
  if (!draft[node].is_node() || !AbsorbsCasts(*draft[node].op)) return;
  // Dropping the last cast of a chain makes the node the consumer of the one before.
  while (RelaxOnce(draft, node)) {
  }
}

}  // namespace kjudge
