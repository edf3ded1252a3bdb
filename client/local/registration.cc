#include "client/local/registration.h"

#include <algorithm>

#include "client/picks/picker.h"
#include "client/transport/connection.h"
#include "kernels/base/host.h"
#include "kernels/core/spelling.h"
#include "kernels/judge/edge_check.h"
#include "kernels/judge/first_run.h"
#include "kernels/runtime/transfers.h"
#include "proto/convert.h"

namespace kjudge {

absl::Status LocalExecutor::Registration::Register() {
  KJ_ASSIGN_OR_RETURN(const Catalogue catalogue,
                      Catalogue::From(device_->device_class(), {}, device_->DescribeKernels()));
  if (client_.picker().lock() != nullptr) {
    const std::lock_guard lock(mutex_);
    placement_ = {.device = name_,
                  .device_class = catalogue.class_name(),
                  .catalogue = catalogue.id(),
                  .host = HostName()};
    return absl::OkStatus();
  }
  v1::AddCatalogueRequest request;
  ToProto(catalogue, request.mutable_catalogue());
  KJ_ASSIGN_OR_RETURN(v1::AddCatalogueResponse response,
                      client_.connection().Call(&Connection::Stub::AddCatalogue, request));
  if (response.needs_rates()) {
    KJ_ASSIGN_OR_RETURN(const DeviceRates rates, MeasureTransfers(*device_, device_->Calibrate()));
    ToProto(rates, request.mutable_catalogue()->mutable_rates());
    KJ_ASSIGN_OR_RETURN(response,
                        client_.connection().Call(&Connection::Stub::AddCatalogue, request));
  }
  const std::lock_guard lock(mutex_);
  placement_ = FromProto(response.placement());
  placement_.device = name_;
  placement_.host = HostName();
  return absl::OkStatus();
}

Placement LocalExecutor::Registration::placement() const {
  const std::lock_guard lock(mutex_);
  return placement_;
}

absl::StatusOr<std::string> LocalExecutor::Registration::WhyUnusable(const Kernel& kernel,
                                                                     const Candidate& candidate,
                                                                     const Query& query) {
  std::string refusal = WhyWrong(candidate.impl_id);
  if (refusal.empty() && !candidate.verified) {
    KJ_ASSIGN_OR_RETURN(refusal, Check(kernel, query.problem()));
  }
  const bool is_resident = std::ranges::any_of(query.problem().inputs(), [](const Operand& input) {
    return !input.device.empty() && input.device != "cpu";
  });
  const bool may_be_enqueued = is_resident || device_->device_class().backend == "cuda";
  // Tuning has checked a measured one on this very problem.
  if (!refusal.empty() || !may_be_enqueued || candidate.evidence == Evidence::kMeasured)
    return refusal;
  return Rehearse(kernel, query);
}

absl::StatusOr<std::string> LocalExecutor::Registration::Check(const Kernel& kernel,
                                                               const CheckedProblem& problem) {
  // Long enough for a worker to see a hang twice.
  constexpr Connection::Patience kPatience{std::chrono::minutes(5), false};
  // Another host may find it wrong at any time, so a pass here is trusted only for a while.
  constexpr std::chrono::seconds kTrustedFor{1};
  const auto now = std::chrono::steady_clock::now();
  bool has_passed = false;
  if (const std::lock_guard lock(mutex_); passed_.contains(kernel.info.id)) {
    if (now < passed_[kernel.info.id] + kTrustedFor) return "";
    has_passed = true;
  }
  v1::CheckRequest request;
  request.set_device_class(placement().device_class);
  request.set_host(placement().host);
  ToProto(kernel.info.id, request.mutable_impl_id());
  ToProto(problem, request.mutable_problem());
  v1::CheckResponse response;
  const absl::Status asked =
      client_.connection().Call(&Connection::Stub::Check, request, &response, kPatience);
  if (!absl::IsUnavailable(asked)) KJ_RETURN_IF_ERROR(asked);
  std::string reason = response.reason();
  if (response.outcome() == v1::CheckResponse::OUTCOME_NOT_HERE &&
      !(has_passed && response.suspect_problem().empty())) {
    KJ_ASSIGN_OR_RETURN(reason, CheckHere(kernel, problem, response.suspect_problem()));
  }
  const std::lock_guard lock(mutex_);
  if (reason.empty()) passed_[kernel.info.id] = std::chrono::steady_clock::now();
  return reason;
}

absl::StatusOr<std::string> LocalExecutor::Registration::CheckHere(
    const Kernel& kernel, const CheckedProblem& problem, const std::string& suspect_problem) const {
  KJ_ASSIGN_OR_RETURN(Verdict verdict, CheckEdges(*device_, kernel, problem));
  if (const absl::StatusOr<CheckedProblem> suspect = ParseProblem(suspect_problem);
      verdict.passed() && suspect.ok() && WithinLimits(kernel.info, *suspect)) {
    absl::StatusOr<Verdict> repeated = VerifyOn(*device_, kernel, *suspect);
    if (absl::IsResourceExhausted(repeated.status())) {
      // That problem may never fit here. The wanted one says nothing of it, and is not reported.
      KJ_ASSIGN_OR_RETURN(verdict, VerifyOn(*device_, kernel, problem.Canonical()));
      return verdict.reason;
    }
    KJ_ASSIGN_OR_RETURN(verdict, std::move(repeated));
    if (!verdict.passed()) absl::StrAppend(&verdict.reason, " on ", suspect_problem);
  }
  KJ_RETURN_IF_ERROR(device_->health());  // The program's own work may have lost the device.
  if (!verdict.declined) Report(kernel.info.id, verdict);  // That says nothing of other problems.
  return verdict.reason;
}

absl::Status LocalExecutor::Registration::CheckRun(const Kernel& kernel, const Query& query,
                                                   std::span<const void* const> inputs,
                                                   const void* output,
                                                   std::chrono::nanoseconds run_time) {
  KJ_ASSIGN_OR_RETURN(Verdict verdict,
                      CheckFirstRun(*device_, kernel, query.problem(), inputs, output, run_time));
  return NoteRun(kernel, query, std::move(verdict));
}

absl::StatusOr<std::string> LocalExecutor::Registration::Rehearse(const Kernel& kernel,
                                                                  const Query& query) {
  constexpr int64_t kMostBytes = 4 << 20;
  if (query.problem().TensorBytes() > kMostBytes || HasRunWell(kernel.info.id, query.key()))
    return "";
  const absl::StatusOr<Verdict> verdict = VerifyOn(*device_, kernel, query.problem());
  KJ_RETURN_IF_ERROR(device_->health());
  // A full card blames no kernel, and one that declines is passed over when it is bound.
  if (!verdict.ok() || verdict->declined) return "";
  NoteRun(kernel, query, *verdict).IgnoreError();
  return WhyWrong(kernel.info.id);
}

absl::Status LocalExecutor::Registration::NoteRun(const Kernel& kernel, const Query& query,
                                                  Verdict verdict) {
  constexpr size_t kMostRemembered = 65'536;
  if (verdict.passed()) {
    const std::lock_guard lock(mutex_);
    if (ran_well_.size() >= kMostRemembered) ran_well_.clear();
    ran_well_.emplace(kernel.info.id, query.key());
    return absl::OkStatus();
  }
  absl::StrAppend(&verdict.reason, " on ", ProblemKey(query.problem()));
  if (client_.picker().lock() == nullptr) Report(kernel.info.id, verdict);
  const std::lock_guard lock(mutex_);
  wrong_[kernel.info.id] = verdict.reason;
  return Error(absl::StatusCode::kDataLoss, kernel.info.name, " ", verdict.reason);
}

bool LocalExecutor::Registration::HasRunWell(const ImplId& kernel, const Query::Key& query) const {
  const std::lock_guard lock(mutex_);
  return ran_well_.contains({kernel, query});
}

std::string LocalExecutor::Registration::WhyWrong(const ImplId& kernel) const {
  const std::lock_guard lock(mutex_);
  const auto found = wrong_.find(kernel);
  return found == wrong_.end() ? "" : found->second;
}

void LocalExecutor::Registration::Report(const ImplId& kernel, const Verdict& verdict) const {
  v1::ReportRequest report;
  report.set_device_class(placement().device_class);
  report.set_host(placement().host);
  ToProto(Finding{kernel, {.failure = verdict.failure, .reason = verdict.reason}},
          report.add_checks());
  // The verdict holds here even if the daemon cannot keep it.
  Connection& connection = client_.connection();
  v1::ReportResponse response;
  connection
      .Call(&Connection::Stub::Report, report, &response,
            Connection::Patience{connection.patience().timeout, false})
      .IgnoreError();
}

}  // namespace kjudge
