#include "server/tuning/client_kernels.h"

#include <algorithm>

#include "kernels/base/text.h"
#include "kernels/core/spelling.h"
#include "server/records/imported_class.h"

namespace kjudge {
namespace {

std::vector<StoredCatalogue> KnownCatalogues(const Ledger& ledger,
                                             const std::string& device_class) {
  const Ledger::View view = ledger.Read();
  const auto found = view.index.classes().find(device_class);
  return found == view.index.classes().end() ? std::vector<StoredCatalogue>{}
                                             : found->second.catalogues;
}

absl::Status CheckIsListed(const ImplId& kernel, const std::vector<StoredCatalogue>& catalogues) {
  for (const StoredCatalogue& stored : catalogues) {
    if (stored.catalogue->Find(kernel) != nullptr) return absl::OkStatus();
  }
  return Invalid("no catalogue of this class has the kernel ", Quoted(FormatImplId(kernel)));
}

absl::Status CheckIsFor(const ImplId& kernel, const CheckedProblem& problem) {
  if (problem.external())
    return Invalid(problem.op(), " is external, so it is tuned under a lease from Choose");
  if (kernel.op == problem.op() && kernel.dtypes == problem.dtypes()) return absl::OkStatus();
  return Invalid(Quoted(FormatImplId(kernel)), " is not a kernel for ", FormatProblem(problem));
}

}  // namespace

absl::StatusOr<CatalogueOffer> ConsiderCatalogue(const Ledger& ledger, Catalogue catalogue) {
  if (IsImportedClass(catalogue.class_name()))
    return Invalid("classes that end in 'imported' are kept for imports");
  KJ_RETURN_IF_ERROR(CheckRoomForClass(catalogue.class_name(), ledger.Read().index));
  const std::vector<StoredCatalogue> known = KnownCatalogues(ledger, catalogue.class_name());
  if (std::ranges::count(known, catalogue.id(), &StoredCatalogue::id) > 0) return CatalogueOffer{};
  if (!catalogue.rates().calibrated()) {
    if (known.empty()) return CatalogueOffer{.needs_rates = true};
    KJ_ASSIGN_OR_RETURN(catalogue,
                        Catalogue::From(catalogue.device_class(), known[0].catalogue->rates(),
                                        catalogue.kernels()));
  }
  return CatalogueOffer{.changes = {{StoredCatalogue::Of(
                            std::make_shared<const Catalogue>(std::move(catalogue)), false)}}};
}

absl::StatusOr<std::vector<Change>> ReportChanges(const Ledger& ledger, ClientReport report) {
  const Witness& witness = report.witness;
  const std::vector<StoredCatalogue> catalogues = KnownCatalogues(ledger, witness.device_class);
  if (catalogues.empty())
    return Invalid("device class ", Quoted(witness.device_class),
                   " has no catalogue; add one first");
  std::vector<Change> changes;
  for (size_t i = 0; i < report.runs.size(); ++i) {
    auto& [problem, findings] = report.runs[i];
    for (const auto& [kernel, found] : findings) {
      KJ_RETURN_IF_ERROR(Located(CheckIsListed(kernel, catalogues), "run ", i + 1));
      KJ_RETURN_IF_ERROR(Located(CheckIsFor(kernel, problem), "run ", i + 1));
    }
    AddRunChanges(witness, ProblemKey(problem), std::move(findings), std::nullopt, changes);
  }
  for (const auto& [kernel, found] : report.checks) {
    KJ_RETURN_IF_ERROR(CheckIsListed(kernel, catalogues));
    changes.push_back(CheckChange(witness, kernel, found.failure, found.reason));
    if (found.failure == Failure::kNone &&
        ledger.Read().index.standings().DoubtOn(kernel, witness.host) != nullptr)
      changes.push_back({Acquittal{kernel, witness.host}});
  }
  return changes;
}

absl::Status CheckForClient(const Dispatcher& dispatcher, const Ledger& ledger,
                            const CheckOrder& order,
                            const std::function<void(const absl::StatusOr<CheckResult>&)>& done) {
  using enum CheckResult::Outcome;
  const Witness& caller = order.caller;
  KJ_RETURN_IF_ERROR(CheckIsFor(order.kernel, order.problem));
  CheckResult open;
  CheckResult::Outcome if_clear = kPassed;
  std::optional<std::string> known;
  {
    const Ledger::View view = ledger.Read();
    const Standings& standings = view.index.standings();
    if (const std::string* finding = standings.DoubtOn(order.kernel, caller.host)) {
      open.suspect = ProblemNamedIn(*finding);
      // A caller on another host than the daemon's has to look for a third host's finding itself.
      if (!caller.host.empty() && caller.host != dispatcher.host()) if_clear = kLeftToCaller;
    }
    known = standings.VerdictOn(order.kernel, caller.device_class, dispatcher.host());
    if (const std::string* reason = standings.QuarantineOf(order.kernel, caller.host))
      known = *reason;
  }
  const auto result_of = [open, if_clear](const std::string& quarantine) {
    return CheckResult{quarantine.empty() ? if_clear : kFailed, quarantine, open.suspect};
  };
  for (const auto& device : dispatcher.devices()) {
    const std::shared_ptr<const Catalogue> catalogue = device->catalogue();
    const KernelInfo* kernel = catalogue->Find(order.kernel);
    if (known || kernel == nullptr || catalogue->class_name() != caller.device_class) continue;
    if (std::string reason; !WithinLimits(*kernel, order.problem, &reason))
      return Invalid(kernel->name, " cannot take this problem: ", reason);
    return device->queue().SubmitUrgent([=, info = *kernel, here = device.get()] {
      const absl::StatusOr<std::string> verdict = here->EnsureChecked(info, order.problem);
      if (verdict.ok()) {
        done(result_of(*verdict));
      } else if (here->has_own_memory() && absl::IsResourceExhausted(verdict.status())) {
        done(open);  // The caller's own card may have room, or be the one that it has filled.
      } else {
        done(verdict.status());
      }
    });
  }
  done(known ? result_of(*known) : open);
  return absl::OkStatus();
}

}  // namespace kjudge
