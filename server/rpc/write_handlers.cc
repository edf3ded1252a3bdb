#include <ctime>

#include "kernels/base/limits.h"
#include "kernels/base/text.h"
#include "kernels/core/spelling.h"
#include "server/records/operator_rules.h"
#include "server/rpc/handlers.h"
#include "server/tuning/client_kernels.h"

namespace kjudge {
namespace {

static_assert(v1::CheckResponse::OUTCOME_PASSED ==
                  static_cast<int>(CheckResult::Outcome::kPassed) &&
              v1::CheckResponse::OUTCOME_FAILED == static_cast<int>(CheckResult::Outcome::kFailed));

absl::Status ReadRun(const v1::ReportRequest::TuningRun& message, ClientReport& report) {
  KJ_ASSIGN_OR_RETURN(CheckedProblem problem, FromProto(message.problem()));
  report.runs.push_back({std::move(problem)});
  for (const v1::Finding& finding : message.findings()) {
    KJ_ASSIGN_OR_RETURN(report.runs.back().findings.emplace_back(),
                        FromProto(finding, /*timed=*/true));
  }
  return absl::OkStatus();
}

template <typename Request>
absl::StatusOr<RuleOrigin> OriginOfRule(const Caller& caller, const Request& request) {
  if (request.reason().size() > kMaxReasonBytes) {
    return Invalid("the reason has ", request.reason().size(), " bytes, above the limit of ",
                   kMaxReasonBytes);
  }
  const bool authenticated = !caller.name.empty();
  if (!authenticated && !request.who().empty())
    KJ_RETURN_IF_ERROR(CheckName("the caller's name", request.who()));
  return RuleOrigin{authenticated ? caller.name : request.who(), authenticated, std::time(nullptr),
                    request.reason()};
}

}  // namespace

Changes ChangesFor(Daemon& daemon, const Caller& /*caller*/, const v1::AddCatalogueRequest& request,
                   v1::AddCatalogueResponse& response) {
  KJ_ASSIGN_OR_RETURN(Catalogue catalogue, FromProto(request.catalogue()));
  const Placement placement{.device_class = catalogue.class_name(), .catalogue = catalogue.id()};
  KJ_ASSIGN_OR_RETURN(CatalogueOffer offer,
                      ConsiderCatalogue(daemon.ledger(), std::move(catalogue)));
  response.set_needs_rates(offer.needs_rates);
  if (!offer.needs_rates) ToProto(placement, response.mutable_placement());
  return std::move(offer.changes);
}

Changes ChangesFor(Daemon& daemon, const Caller& /*caller*/, const v1::ReportRequest& request,
                   v1::ReportResponse& /*response*/) {
  KJ_RETURN_IF_ERROR(CheckName("the host's name", request.host()));
  if (std::cmp_greater(request.runs().size(), kMaxProblemsPerCall)) {
    return Invalid(request.runs().size(), " problems are above the limit of ", kMaxProblemsPerCall,
                   " a call");
  }
  ClientReport report{.witness = {request.device_class(), request.host()}};
  for (int i = 0; i < request.runs().size(); ++i)
    KJ_RETURN_IF_ERROR(Located(ReadRun(request.runs(i), report), "run ", i + 1));
  for (const v1::Finding& message : request.checks()) {
    KJ_ASSIGN_OR_RETURN(report.checks.emplace_back(), FromProto(message, /*timed=*/false));
  }
  return ReportChanges(daemon.ledger(), std::move(report));
}

Changes ChangesFor(Daemon& daemon, const Caller& caller, const v1::SetPinRequest& request,
                   v1::Acknowledgement& response) {
  KJ_ASSIGN_OR_RETURN(const CheckedProblem problem, FromProto(request.problem()));
  KJ_ASSIGN_OR_RETURN(const RuleOrigin origin, OriginOfRule(caller, request));
  const Ledger::View view = daemon.ledger().Read();
  if (!request.kernel().empty()) return PinChanges(view.index, problem, request.kernel(), origin);
  Lifting lifting = Unpinning(view.index, problem);
  response.set_nothing_to_lift(lifting.finds_nothing);
  return std::move(lifting.changes);
}

Changes ChangesFor(Daemon& daemon, const Caller& caller, const v1::SetBanRequest& request,
                   v1::Acknowledgement& response) {
  KJ_ASSIGN_OR_RETURN(const RuleOrigin origin, OriginOfRule(caller, request));
  const Ledger::View view = daemon.ledger().Read();
  if (!request.lift()) return BanChanges(view.index, request.op(), request.kernel(), origin);
  KJ_ASSIGN_OR_RETURN(Lifting lifting, Unbanning(view.index, request.op(), request.kernel()));
  response.set_nothing_to_lift(lifting.finds_nothing);
  return std::move(lifting.changes);
}

absl::Status StartCheck(Daemon& daemon, const v1::CheckRequest& request,
                        v1::CheckResponse& response,
                        const std::function<void(const absl::Status&)>& done) {
  KJ_ASSIGN_OR_RETURN(const ImplId id, FromProto(request.impl_id()));
  KJ_ASSIGN_OR_RETURN(const CheckedProblem problem, FromProto(request.problem()));
  const auto answer = [&response, done](const absl::StatusOr<CheckResult>& result) {
    if (result.ok()) {
      response.set_outcome(static_cast<v1::CheckResponse::Outcome>(result->outcome));
      response.set_reason(result->reason);
      if (const auto& suspect = result->suspect)
        response.set_suspect_problem(FormatProblem(*suspect));
    }
    done(result.status());
  };
  return CheckForClient(daemon.dispatcher(), daemon.ledger(),
                        {id, problem, {request.device_class(), request.host()}}, answer);
}

}  // namespace kjudge
