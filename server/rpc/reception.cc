#include "server/rpc/reception.h"

namespace kjudge {

Claim Reception::CallOf(const google::protobuf::Message& request) {
  constexpr size_t kBytesPerCall = 256 << 10;
  return {Resource::kCalls, static_cast<int64_t>(1 + (request.ByteSizeLong() / kBytesPerCall))};
}

bool Reception::WasUsed() {
  bool used = called_.exchange(false);
  for (size_t resource = 0; resource < kResourceNames.size(); ++resource)
    used |= shares_->claims(static_cast<Resource>(resource)) > 0;
  return used;
}

absl::Status Reception::StartingError() {
  absl::Status status = absl::UnavailableError("the daemon is starting");
  status.SetPayload("type.googleapis.com/kjudge.v1.DaemonStarting", absl::Cord());
  return status;
}

absl::StatusOr<Reception::Admission> Reception::Admit(Context& context,
                                                      const std::vector<Claim>& claims) {
  KJ_RETURN_IF_ERROR(CheckOpen());
  Admission admission;
  KJ_ASSIGN_OR_RETURN(admission.caller, gate_.Identify(context));
  for (const Claim& claim : claims) {
    KJ_ASSIGN_OR_RETURN(admission.slots.emplace_back(), shares_->Take(admission.caller, claim));
  }
  return admission;
}

grpc::ServerUnaryReactor* Reception::Begin(
    Context* context, const Claim& claim,
    absl::FunctionRef<void(const Caller&, const Finish&)> start) {
  grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
  const absl::StatusOr<Admission> admitted = Admit(*context, {claim});
  if (admitted.ok()) {
    start(admitted->caller, [reactor, slots = admitted->slots](const absl::Status& status) {
      reactor->Finish(ToGrpc(status));
    });
  } else {
    reactor->Finish(ToGrpc(admitted.status()));
  }
  return reactor;
}

grpc::ServerUnaryReactor* Reception::Start(Context* context, const Claim& claim,
                                           absl::FunctionRef<void(const Finish&)> start) {
  return Begin(context, claim, [start](const Caller&, const Finish& finish) { start(finish); });
}

grpc::ServerUnaryReactor* Reception::Defer(Context* context,
                                           const google::protobuf::Message& request,
                                           const std::function<void(const Finish&)>& work) {
  return DeferFor(context, request, [work](const Caller&, const Finish& finish) { work(finish); });
}

grpc::ServerUnaryReactor* Reception::DeferFor(
    Context* context, const google::protobuf::Message& request,
    const std::function<void(const Caller&, const Finish&)>& work) {
  return Begin(context, CallOf(request), [&](const Caller& caller, const Finish& finish) {
    const auto unless_cancelled = [context, work, caller, finish] {
      context->IsCancelled() ? finish(absl::CancelledError("the caller is gone"))
                             : work(caller, finish);
    };
    if (const absl::Status queued = pool_.Submit(unless_cancelled, caller.connection); !queued.ok())
      finish(queued);
  });
}

}  // namespace kjudge
