#include <algorithm>

#include "kernels/ranking/fusion/cast_rules.h"
#include "kernels/ranking/fusion/rewrites.h"

namespace kjudge {
namespace {

// An earlier value that equals the cast's result: it has the same dtype, and only casts to dtypes
// that hold all of it lie between.
std::optional<size_t> EqualAncestor(const Draft& draft, size_t cast) {
  const DType dtype = draft[cast].dtype();
  size_t ancestor = draft[cast].inputs[0];
  // The bound keeps long chains linear, and leaves room for each dtype once.
  for (int step = 0; step < kDTypeCount; ++step) {
    const DraftValue& value = draft[ancestor];
    if (value.dtype() == dtype) return ancestor;
    if (!value.is_cast() || !IsLossless(dtype, value.dtype())) break;
    ancestor = value.inputs[0];
  }
  return std::nullopt;
}

ValueIndices Substituted(ValueIndices inputs, size_t from, size_t to) {
  std::ranges::replace(inputs, from, to);
  return inputs;
}

// A cast also makes its source contiguous, which a consumer's only kernel may need.
bool ConsumersKeepKernels(Draft& draft, size_t cast, size_t equal) {
  if (draft[equal].operand == draft[cast].operand) return true;
  return std::ranges::all_of(draft[cast].consumers, [&](size_t node) {
    const ValueIndices inputs = Substituted(draft[node].inputs, cast, equal);
    return draft.PickFor(draft.ProblemWith(node, inputs)) != nullptr ||
           draft.PickOf(node) == nullptr;
  });
}

}  // namespace

void DropIfRedundant(Draft& draft, size_t cast) {
  if (!draft[cast].is_cast()) return;
  const std::optional<size_t> equal = EqualAncestor(draft, cast);
  if (!equal) return;
  const std::string& name = draft.written(*equal).name;
  const std::string reason = *equal == draft[cast].inputs[0]
                                 ? absl::StrCat(name, " is already ", NameOf(draft[cast].dtype()))
                                 : absl::StrCat("part of a lossless round trip from ", name);
  const std::set<size_t> consumers = draft[cast].consumers;
  if (consumers.empty()) {
    if (draft.CanCopy(draft[*equal].operand)) draft.ReplaceWithCopy(cast, *equal, reason);
  } else if (ConsumersKeepKernels(draft, cast, *equal)) {
    for (const size_t node : consumers)
      draft.Rewire(node, Substituted(draft[node].inputs, cast, *equal), reason);
  }
}

}  // namespace kjudge
