#include "server/worker/request_handler.h"

#include <algorithm>

#include "kernels/judge/edge_check.h"
#include "proto/convert.h"

namespace kjudge {
namespace {

absl::Status SetVerdict(const absl::StatusOr<Verdict>& verdict, worker::Reply& reply) {
  KJ_RETURN_IF_ERROR(verdict.status());
  reply.set_failure(static_cast<v1::Failure>(verdict->failure));
  reply.set_reason(verdict->reason);
  return absl::OkStatus();
}

void SetPlace(const TimingSession& session, worker::Reply& reply) {
  if (const std::optional<size_t> next = session.Next()) reply.set_next(static_cast<int>(*next));
  reply.set_first_round_done(session.first_round_done());
}

}  // namespace

absl::Status RequestHandler::Handle(const worker::Request& request,
                                    std::span<const FileDescriptor> attached,
                                    worker::Reply& reply) {
  switch (request.request_case()) {
    case worker::Request::kDescribe:
      return Describe(request.describe().calibrate(), reply);
    case worker::Request::kCheck:
      return Check(request.check(), reply);
    case worker::Request::kRun:
      return Run(request.run(), attached, reply);
    case worker::Request::kBegin:
      return Begin(request.begin(), reply);
    case worker::Request::kStep:
      return Step(reply);
    case worker::Request::kEnd:
      End(reply);
      return absl::OkStatus();
    case worker::Request::kProbe:
      reply.set_quiet(device_->IsQuiet(request.probe().threads()));
      return absl::OkStatus();
    case worker::Request::kForget:
      for (const uint64_t buffer : request.forget().buffers()) runs_.Forget(buffer);
      return absl::OkStatus();
    default:
      return absl::UnimplementedError("the worker is older than the daemon");
  }
}

absl::StatusOr<const Kernel*> RequestHandler::Resolve(const v1::ImplId& message) const {
  KJ_ASSIGN_OR_RETURN(const ImplId id, FromProto(message));
  if (const Kernel* kernel = device_->registry().Find(id)) return kernel;
  return Error(absl::StatusCode::kAborted, "the worker program changed and no longer has ",
               FormatImplId(id), "; try again");
}

absl::Status RequestHandler::Describe(bool calibrate, worker::Reply& reply) const {
  KJ_ASSIGN_OR_RETURN(
      const Catalogue catalogue,
      Catalogue::From(device_->device_class(), calibrate ? device_->Calibrate() : DeviceRates{},
                      device_->DescribeKernels()));
  ToProto(catalogue, reply.mutable_catalogue());
  reply.set_uuid(device_->uuid());
  return absl::OkStatus();
}

absl::Status RequestHandler::Check(const worker::Request::Check& request, worker::Reply& reply) {
  KJ_ASSIGN_OR_RETURN(const Kernel* kernel, Resolve(request.kernel()));
  KJ_ASSIGN_OR_RETURN(const CheckedProblem problem, FromProto(request.problem()));
  return SetVerdict(CheckEdges(*device_, *kernel, problem, &edge_scratches_), reply);
}

absl::Status RequestHandler::Run(const worker::Request::Run& request,
                                 std::span<const FileDescriptor> tensors, worker::Reply& reply) {
  KJ_ASSIGN_OR_RETURN(const CheckedProblem problem, FromProto(request.problem()));
  const Kernel* kernel = nullptr;
  if (request.has_kernel()) {
    KJ_ASSIGN_OR_RETURN(kernel, Resolve(request.kernel()));
  }
  return SetVerdict(runs_.Run(kernel, problem, request.tensors(), tensors), reply);
}

absl::Status RequestHandler::Begin(const worker::Request::Begin& request, worker::Reply& reply) {
  session_.reset();
  entrants_.clear();
  for (const v1::ImplId& id : request.kernels()) {
    KJ_ASSIGN_OR_RETURN(entrants_.emplace_back(), Resolve(id));
  }
  KJ_ASSIGN_OR_RETURN(const CheckedProblem problem, FromProto(request.problem()));
  KJ_ASSIGN_OR_RETURN(TimingSession session, TimingSession::Begin(*device_, problem, entrants_));
  SetPlace(session_.emplace(std::move(session)), reply);
  return absl::OkStatus();
}

absl::Status RequestHandler::Step(worker::Reply& reply) {
  if (!session_) return absl::InternalError("the worker has no timing session");
  KJ_RETURN_IF_ERROR(SetVerdict(session_->Step(), reply));
  SetPlace(*session_, reply);
  return absl::OkStatus();
}

void RequestHandler::End(worker::Reply& reply) {
  if (!session_) return;
  for (size_t i = 0; i < entrants_.size(); ++i) {
    if (const std::optional<Measurement> measurement = session_->MeasurementOf(i)) {
      ToProto(Finding{entrants_[i]->info.id, *measurement}, reply.add_findings());
    }
  }
  session_.reset();
}

}  // namespace kjudge
