#include "server/dispatch/imported_demand.h"

#include "kernels/base/host.h"
#include "kernels/core/spelling.h"

namespace kjudge {

void QueueImportedDemand(const Ledger& ledger, const Dispatcher& dispatcher) {
  std::vector<Usage> wanted;
  {
    const Ledger::View view = ledger.Read();
    for (const Usage& usage : view.index.table<Usage>().From({std::string(kImportSource)})) {
      if (usage.counter != kImportSource || !usage.device_class.empty()) break;
      wanted.push_back(usage);
    }
  }
  const Constraints constraints{.requirements = {.threads = DefaultThreadBudget()}};
  for (const Usage& usage : wanted) {
    const absl::StatusOr<CheckedProblem> problem = ParseProblem(usage.problem);
    if (!problem.ok()) continue;
    dispatcher.Rank(*problem, constraints, {.note_demand = true, .calls = usage.count})
        .IgnoreError();
  }
}

}  // namespace kjudge
