#include <algorithm>

#include "kernels/base/limits.h"
#include "kernels/core/spelling.h"
#include "server/records/findings.h"
#include "server/records/imported_class.h"
#include "server/records/operator_rules.h"
#include "server/rpc/handlers.h"

namespace kjudge {
namespace {

using Catalogues = std::vector<StoredCatalogue>;

Catalogues CataloguesOf(Daemon& daemon, const std::string& device_class) {
  const Ledger::View view = daemon.ledger().Read();
  const auto found = view.index.classes().find(device_class);
  return found == view.index.classes().end() ? Catalogues{} : found->second.catalogues;
}

absl::StatusOr<Finding> DeclaredFinding(const v1::Finding& message, bool timed,
                                        const Catalogues& catalogues) {
  KJ_ASSIGN_OR_RETURN(Finding finding, FromProto(message, timed));
  const auto declares = [&](const StoredCatalogue& stored) {
    return stored.catalogue->Find(finding.first) != nullptr;
  };
  if (std::ranges::any_of(catalogues, declares)) return finding;
  return Invalid("no catalogue of this class has the kernel ", Quoted(FormatImplId(finding.first)));
}

absl::Status CheckIsFor(const ImplId& kernel, const CheckedProblem& problem) {
  if (problem.external())
    return Invalid(problem.op(), " is external, so it is tuned under a lease from Choose");
  if (kernel.op == problem.op() && kernel.dtypes == problem.dtypes()) return absl::OkStatus();
  return Invalid(Quoted(FormatImplId(kernel)), " is not a kernel for ", FormatProblem(problem));
}

absl::Status AddReportedRun(const v1::ReportRequest::TuningRun& run, const Witness& witness,
                            const Catalogues& catalogues, std::vector<Change>& changes) {
  KJ_ASSIGN_OR_RETURN(const CheckedProblem problem, FromProto(run.problem()));
  std::vector<Finding> findings;
  for (const v1::Finding& message : run.findings()) {
    KJ_ASSIGN_OR_RETURN(findings.emplace_back(),
                        DeclaredFinding(message, /*timed=*/true, catalogues));
    KJ_RETURN_IF_ERROR(CheckIsFor(findings.back().first, problem));
  }
  AddRunChanges(witness, ProblemKey(problem), std::move(findings), std::nullopt, changes);
  return absl::OkStatus();
}

std::optional<std::string> KnownVerdict(Daemon& daemon, const ImplId& kernel,
                                        const v1::CheckRequest& request) {
  const Ledger::View view = daemon.ledger().Read();
  const Standings& standings = view.index.standings();
  if (const std::string* reason = standings.QuarantineOf(kernel, request.host())) return *reason;
  return standings.VerdictOn(kernel, request.device_class(), daemon.dispatcher().host());
}

// A caller on another host than the daemon's has to look for a third host's finding itself.
bool LeaveDoubtToCaller(Daemon& daemon, const ImplId& kernel, const v1::CheckRequest& request,
                        v1::CheckResponse& response) {
  const Ledger::View view = daemon.ledger().Read();
  const std::string* finding = view.index.standings().DoubtOn(kernel, request.host());
  if (finding == nullptr) return false;
  if (const std::optional<CheckedProblem> suspect = ProblemNamedIn(*finding))
    response.set_suspect_problem(FormatProblem(*suspect));
  return !request.host().empty() && request.host() != daemon.dispatcher().host();
}

}  // namespace

Changes ChangesFor(Daemon& daemon, const v1::AddCatalogueRequest& request,
                   v1::AddCatalogueResponse& response) {
  KJ_ASSIGN_OR_RETURN(Catalogue catalogue, FromProto(request.catalogue()));
  if (IsImportedClass(catalogue.class_name()))
    return Invalid("classes that end in 'imported' are kept for imports");
  const Catalogues known = CataloguesOf(daemon, catalogue.class_name());
  KJ_RETURN_IF_ERROR(CheckRoomForClass(catalogue.class_name(), daemon.ledger().Read().index));
  if (!catalogue.rates().calibrated() && known.empty()) {
    response.set_needs_rates(true);
    return std::vector<Change>{};
  }
  ToProto(Placement{.device_class = catalogue.class_name(), .catalogue = catalogue.id()},
          response.mutable_placement());
  if (std::ranges::count(known, catalogue.id(), &StoredCatalogue::id) > 0)
    return std::vector<Change>{};
  if (!catalogue.rates().calibrated()) {
    KJ_ASSIGN_OR_RETURN(catalogue,
                        Catalogue::From(catalogue.device_class(), known[0].catalogue->rates(),
                                        catalogue.kernels()));
  }
  return std::vector<Change>{
      {StoredCatalogue::Of(std::make_shared<const Catalogue>(std::move(catalogue)), false)}};
}

Changes ChangesFor(Daemon& daemon, const v1::ReportRequest& request,
                   v1::ReportResponse& /*response*/) {
  KJ_RETURN_IF_ERROR(CheckName("the host's name", request.host()));
  if (std::cmp_greater(request.runs().size(), kMaxProblemsPerCall)) {
    return Invalid(request.runs().size(), " problems are above the limit of ", kMaxProblemsPerCall,
                   " a call");
  }
  const Witness witness{request.device_class(), request.host()};
  const Catalogues catalogues = CataloguesOf(daemon, witness.device_class);
  if (catalogues.empty())
    return Invalid("device class ", Quoted(witness.device_class),
                   " has no catalogue; add one first");
  std::vector<Change> changes;
  for (int i = 0; i < request.runs().size(); ++i) {
    KJ_RETURN_IF_ERROR(
        Located(AddReportedRun(request.runs(i), witness, catalogues, changes), "run ", i + 1));
  }
  for (const v1::Finding& message : request.checks()) {
    KJ_ASSIGN_OR_RETURN(const Finding check, DeclaredFinding(message, /*timed=*/false, catalogues));
    changes.push_back(CheckChange(witness, check.first, check.second.failure, check.second.reason));
    if (check.second.failure == Failure::kNone &&
        daemon.ledger().Read().index.standings().DoubtOn(check.first, witness.host) != nullptr)
      changes.push_back({Acquittal{check.first, witness.host}});
  }
  return changes;
}

Changes ChangesFor(Daemon& daemon, const v1::SetPinRequest& request,
                   v1::Acknowledgement& /*response*/) {
  KJ_ASSIGN_OR_RETURN(const CheckedProblem problem, FromProto(request.problem()));
  return PinChanges(daemon.ledger().Read().index, problem, request.kernel());
}

Changes ChangesFor(Daemon& daemon, const v1::SetBanRequest& request,
                   v1::Acknowledgement& /*response*/) {
  return (request.lift() ? UnbanChanges : BanChanges)(daemon.ledger().Read().index, request.op(),
                                                      request.kernel());
}

absl::Status StartCheck(Daemon& daemon, const v1::CheckRequest& request,
                        v1::CheckResponse& response,
                        const std::function<void(const absl::Status&)>& done) {
  KJ_ASSIGN_OR_RETURN(const ImplId id, FromProto(request.impl_id()));
  KJ_ASSIGN_OR_RETURN(const CheckedProblem problem, FromProto(request.problem()));
  KJ_RETURN_IF_ERROR(CheckIsFor(id, problem));
  const bool callers_doubt = LeaveDoubtToCaller(daemon, id, request, response);
  const auto answer = [&response, done,
                       callers_doubt](const absl::StatusOr<std::string>& quarantine) {
    if (quarantine.ok() && !(callers_doubt && quarantine->empty())) {
      response.set_outcome(quarantine->empty() ? v1::CheckResponse::OUTCOME_PASSED
                                               : v1::CheckResponse::OUTCOME_FAILED);
      response.set_reason(*quarantine);
    }
    done(quarantine.status());
  };
  if (const auto known = KnownVerdict(daemon, id, request)) {
    answer(*known);
    return absl::OkStatus();
  }
  for (const auto& device : daemon.devices()) {
    const std::shared_ptr<const Catalogue> catalogue = device->catalogue();
    const KernelInfo* kernel =
        catalogue->class_name() == request.device_class() ? catalogue->Find(id) : nullptr;
    if (kernel == nullptr) continue;
    if (std::string reason; !WithinLimits(*kernel, problem, &reason))
      return Invalid(kernel->name, " cannot take this problem: ", reason);
    return device->queue().SubmitUrgent(
        [answer, done, problem, info = *kernel, here = device.get()] {
          const absl::StatusOr<std::string> verdict = here->EnsureChecked(info, problem);
          // The caller's own card may have room, or be the one that the caller has filled.
          const bool full = here->has_own_memory() && absl::IsResourceExhausted(verdict.status());
          full ? done(absl::OkStatus()) : answer(verdict);
        });
  }
  done(absl::OkStatus());
  return absl::OkStatus();
}

}  // namespace kjudge
