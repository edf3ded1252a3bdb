#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "server/dispatch/dispatcher.h"
#include "server/records/findings.h"

namespace kjudge {

// For clients that run built-in kernels themselves: their catalogues, findings and checks.

struct CatalogueOffer {
  bool needs_rates = false;  // It has none, and nor has its class, so nothing is to be stored.
  std::vector<Change> changes;
};
absl::StatusOr<CatalogueOffer> ConsiderCatalogue(const Ledger& ledger, Catalogue catalogue);

struct ClientReport {
  struct Run {
    CheckedProblem problem;
    std::vector<Finding> findings;
  };
  Witness witness;
  std::vector<Run> runs;
  std::vector<Finding> checks;  // On the edge shapes.
};
absl::StatusOr<std::vector<Change>> ReportChanges(const Ledger& ledger, ClientReport report);

struct CheckOrder {
  ImplId kernel;
  CheckedProblem problem;
  Witness caller;
};
struct CheckResult {
  enum class Outcome : uint8_t { kLeftToCaller, kPassed, kFailed };
  Outcome outcome = Outcome::kLeftToCaller;
  std::string reason;
  std::optional<CheckedProblem> suspect;  // On which another host saw it fail.
};
// Answers from the store, or else from a device of the caller's class. Calls `done`, at once or
// later, unless it returns an error.
absl::Status CheckForClient(const Dispatcher& dispatcher, const Ledger& ledger,
                            const CheckOrder& order,
                            const std::function<void(const absl::StatusOr<CheckResult>&)>& done);

}  // namespace kjudge
