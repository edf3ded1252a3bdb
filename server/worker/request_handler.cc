#include "server/worker/request_handler.h"

#include "kernels/runtime/found_kernels.h"
#include "kernels/runtime/transfers.h"
#include "proto/convert.h"
#include "proto/worker_channel.h"

namespace kjudge {
namespace {

absl::Status SetVerdict(const absl::StatusOr<Verdict>& verdict, worker::Reply& reply) {
  KJ_RETURN_IF_ERROR(verdict.status());
  reply.set_failure(static_cast<v1::Failure>(verdict->failure));
  reply.set_reason(verdict->reason);
  reply.set_declined(verdict->declined);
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
  absl::Status status = Dispatch(request, attached, reply);
  if (!device_->has_own_memory()) return status;
  if (const absl::Status health = device_->health(); !health.ok()) {
    reply.set_lost(health.message().empty() ? "no cause is known" : std::string(health.message()));
  } else if (!status.ok() || request.has_allocate() || request.has_forget() || request.has_end() ||
             std::chrono::steady_clock::now() >= next_memory_report_) {
    ReportMemory(reply);
  }
  return status;
}

void RequestHandler::ReportMemory(worker::Reply& reply) {
  next_memory_report_ = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  const MemoryRoom room = device_->Room();
  worker::Reply::Memory& memory = *reply.mutable_memory();
  memory.set_total_bytes(room.total_bytes);
  memory.set_free_bytes(room.free_bytes);
  memory.set_largest_buffer_bytes(room.largest_buffer_bytes);
  memory.set_held_bytes(memory_.held_bytes());
}

absl::Status RequestHandler::Dispatch(const worker::Request& request,
                                      std::span<const FileDescriptor> attached,
                                      worker::Reply& reply) {
  switch (request.request_case()) {
    case worker::Request::kDescribe:
      return Describe(request.describe(), reply);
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
      for (const uint64_t buffer : request.forget().buffers()) memory_.Forget(buffer);
      return absl::OkStatus();
    case worker::Request::kAllocate:
      return memory_.Allocate(request.allocate());
    case worker::Request::kTransfer:
      return memory_.Transfer(request.transfer(), attached, reply);
    case worker::Request::kFind:
      return Find(request.find(), reply);
    default:
      return absl::UnimplementedError("the worker is older than the daemon");
  }
}

absl::StatusOr<const Kernel*> RequestHandler::Resolve(const worker::Kernel& message) {
  KJ_ASSIGN_OR_RETURN(const ImplId id, FromProto(message.id()));
  if (const Kernel* kernel = device_->registry().Find(id)) return kernel;
  if (const auto known = found_.find(id); known != found_.end()) return &known->second;
  if (std::optional<Kernel> rebuilt = ResolveKernel(device_->registry(), id, message.name()))
    return &found_.emplace(id, *std::move(rebuilt)).first->second;
  return Error(absl::StatusCode::kAborted, "the worker program changed and no longer has ",
               FormatImplId(id), "; try again");
}

absl::Status RequestHandler::Describe(const worker::Request::Describe& request,
                                      worker::Reply& reply) const {
  DeviceRates rates = request.calibrate() ? device_->Calibrate() : DeviceRates{};
  if (request.calibrate() || request.measure_transfers()) {
    KJ_ASSIGN_OR_RETURN(const DeviceRates linked, MeasureTransfers(*device_, rates));
    ToProto(linked, reply.mutable_transfers());
    if (request.calibrate()) rates = linked;
  }
  KJ_ASSIGN_OR_RETURN(const Catalogue catalogue,
                      Catalogue::From(device_->device_class(), rates, device_->DescribeKernels()));
  ToProto(catalogue, reply.mutable_catalogue());
  reply.set_uuid(device_->uuid());
  return absl::OkStatus();
}

absl::Status RequestHandler::Check(const worker::Request::Check& request, worker::Reply& reply) {
  KJ_ASSIGN_OR_RETURN(const Kernel* kernel, Resolve(request.kernel()));
  KJ_ASSIGN_OR_RETURN(const CheckedProblem problem, FromProto(request.problem()));
  if (request.only_problem()) return SetVerdict(VerifyOn(*device_, *kernel, problem), reply);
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

absl::Status RequestHandler::Find(const worker::Request::KernelsOnProblem& request,
                                  worker::Reply& reply) {
  KJ_ASSIGN_OR_RETURN(const CheckedProblem problem, FromProto(request.problem()));
  for (const worker::Kernel& named : request.kernels()) {
    KJ_ASSIGN_OR_RETURN(const Kernel* kernel, Resolve(named));
    const absl::StatusOr<std::vector<Kernel>> found = FindKernels(*kernel, problem);
    if (absl::IsResourceExhausted(found.status())) return found.status();
    // Any other error will show when the kernel itself is tried.
    if (!found.ok()) continue;
    for (const Kernel& configured : *found) ToProto(configured.info, reply.add_found());
  }
  return absl::OkStatus();
}

absl::Status RequestHandler::Begin(const worker::Request::KernelsOnProblem& request,
                                   worker::Reply& reply) {
  session_.reset();
  entrants_.clear();
  for (const worker::Kernel& named : request.kernels()) {
    KJ_ASSIGN_OR_RETURN(entrants_.emplace_back(), Resolve(named));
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
