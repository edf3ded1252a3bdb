#include "server/dispatch/cached_picks.h"

#include "kernels/core/spelling.h"

namespace kjudge {
namespace {

std::optional<std::string> DeclaringClass(const CachedPick& cached, const Index& index) {
  for (const StoredDeclaration& stored : index.sharing().DeclarationsOf(cached.problem.op())) {
    const Catalogue& catalogue = *stored.catalogue;
    if ((cached.device_class.empty() || catalogue.class_name() == cached.device_class) &&
        catalogue.Find(cached.pick.impl_id) != nullptr)
      return catalogue.class_name();
  }
  return std::nullopt;
}

std::optional<std::string> PlacedClass(const CachedPick& cached, const Dispatcher& dispatcher) {
  const Candidate& pick = cached.pick;
  for (const Target& target :
       dispatcher.TargetsFor(cached.constraints.placements).value_or(Targets{})) {
    if (target.name == pick.device && target.catalogue->Resolve(pick.impl_id, pick.name))
      return target.catalogue->class_name();
  }
  return std::nullopt;
}

}  // namespace

void CountCachedPick(const CachedPick& cached, const Dispatcher& dispatcher, const Ledger& ledger) {
  const CheckedProblem& problem = cached.problem;
  const ImplId& kernel = cached.pick.impl_id;
  if (kernel.op != problem.op() || kernel.dtypes != problem.dtypes()) return;
  const std::optional<std::string> device_class = problem.external()
                                                      ? DeclaringClass(cached, ledger.Read().index)
                                                      : PlacedClass(cached, dispatcher);
  if (!device_class) return;
  dispatcher.CountPick(*device_class, ProblemKey(problem), kernel, cached.calls);
  if (!problem.external() && cached.pick.evidence != Evidence::kMeasured) {
    dispatcher.Rank(problem, cached.constraints, {.note_demand = true, .calls = cached.calls})
        .IgnoreError();
  }
}

}  // namespace kjudge
