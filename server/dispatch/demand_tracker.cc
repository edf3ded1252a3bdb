#include "server/dispatch/demand_tracker.h"

#include <algorithm>

#include "kernels/base/host.h"
#include "kernels/core/spelling.h"
#include "server/dispatch/worth_tuning.h"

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

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the queue.
void DemandTracker::QueueTuning(const Answer& answer, int64_t calls) {
  if (parts_.queue == nullptr) return;
  const RankedList& list = answer.list;
  for (const Target& target : answer.targets) {
    // A GPU that looks idle is usually between two steps of someone's training.
    if (target.device == nullptr || (target.device->has_own_memory() && !parts_.tune_idle_gpus))
      continue;
    const auto unmeasured = [&](const Candidate& candidate) {
      return candidate.evidence != Evidence::kMeasured && candidate.device == target.name;
    };
    if (std::ranges::none_of(list.candidates, unmeasured) || !IsWorthTuning(list, target.name))
      continue;
    const Candidate& best = *BestOn(list, target.name);
    parts_.queue->Note({target.device->name(), answer.problem_key, answer.requirements},
                       {.calls = calls,
                        .doubt = 1 - best.confidence,
                        .kernel_ns = SaturatingAdd(best.kernel_ns, best.layout_ns),
                        .confident = IsConfident(best)});
  }
}

void DemandTracker::QueueTuning(const CheckedProblem& problem, const Constraints& constraints,
                                int64_t calls) {
  const absl::StatusOr<Answer> answer = parts_.dispatcher.Rank(problem, constraints);
  if (answer.ok()) QueueTuning(*answer, calls);
}

void DemandTracker::QueueTuningOfImports() {
  std::vector<Usage> wanted;
  {
    const Ledger::View view = parts_.ledger.Read();
    for (const Usage& usage : view.index.table<Usage>().From({std::string(kImportSource)})) {
      if (usage.counter != kImportSource || !usage.device_class.empty()) break;
      wanted.push_back(usage);
    }
  }
  const Constraints constraints{.requirements = {.threads = DefaultThreadBudget()}};
  for (const Usage& usage : wanted) {
    const absl::StatusOr<CheckedProblem> problem = ParseProblem(usage.problem);
    if (problem.ok()) QueueTuning(*problem, constraints, usage.count);
  }
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the counts.
void DemandTracker::CountPick(const Answer& answer, const Candidate& pick) {
  const auto* target = std::ranges::find(answer.targets, pick.device, &Target::name);
  if (parts_.meter != nullptr && target != answer.targets.end())
    parts_.meter->Count(target->catalogue->class_name(), answer.problem_key, pick.impl_id, 1);
}

void DemandTracker::CountPick(const CachedPick& cached) {
  const CheckedProblem& problem = cached.problem;
  const ImplId& kernel = cached.pick.impl_id;
  if (kernel.op != problem.op() || kernel.dtypes != problem.dtypes()) return;
  const std::optional<std::string> device_class =
      problem.external() ? DeclaringClass(cached, parts_.ledger.Read().index)
                         : PlacedClass(cached, parts_.dispatcher);
  if (!device_class) return;
  if (parts_.meter != nullptr)
    parts_.meter->Count(*device_class, ProblemKey(problem), kernel, cached.calls);
  if (!problem.external() && cached.pick.evidence != Evidence::kMeasured)
    QueueTuning(problem, cached.constraints, cached.calls);
}

}  // namespace kjudge
