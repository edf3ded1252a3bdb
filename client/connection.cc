#include "client/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <thread>

#include "kernels/core/host.h"
#include "kernels/core/limits.h"
#include "proto/address.h"
#include "proto/grpc_status.h"

namespace kjudge {

std::chrono::system_clock::time_point DeadlineIn(std::chrono::milliseconds timeout) {
  return std::chrono::system_clock::now() +
         std::min<std::chrono::milliseconds>(timeout, std::chrono::years(1));
}

absl::StatusOr<std::shared_ptr<Connection>> Connection::Open(const ClientOptions& options) {
  const std::string named = options.server.empty() ? Environment("KJUDGE_SERVER") : options.server;
  KJ_ASSIGN_OR_RETURN(const Address address,
                      named.empty() ? DefaultAddress() : Address::Parse(named));
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // The daemon is near, so look for it again soon, and never through a proxy.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  auto channel = grpc::CreateCustomChannel(address.ToGrpcTarget(),
                                           grpc::InsecureChannelCredentials(), arguments);
  return std::shared_ptr<Connection>(
      new Connection(address, std::move(channel), {options.timeout, options.wait_for_daemon}));
}

absl::Status Connection::NoDaemon() const {
  return Error(absl::StatusCode::kUnavailable, "no daemon answers at ", address_.ToString(),
               "; start kjudged, or name another with --server or KJUDGE_SERVER");
}

absl::Status Connection::Outcome(const grpc::Status& status) const {
  const bool away = status.error_code() == grpc::StatusCode::UNAVAILABLE ||
                    (status.error_code() == grpc::StatusCode::DEADLINE_EXCEEDED &&
                     channel_->GetState(false) != GRPC_CHANNEL_READY);
  return away ? NoDaemon() : FromGrpc(status);
}

absl::Status Connection::Retry(Patience patience,
                               absl::FunctionRef<grpc::Status(grpc::ClientContext&)> call) const {
  constexpr std::chrono::milliseconds kPause{20};
  for (const auto deadline = DeadlineIn(patience.timeout);; std::this_thread::sleep_for(kPause)) {
    grpc::ClientContext context;
    context.set_deadline(deadline);
    context.set_wait_for_ready(patience.wait_for_daemon);
    const grpc::Status status = call(context);
    if (status.error_code() != grpc::StatusCode::UNAVAILABLE || !patience.wait_for_daemon ||
        DeadlineIn(kPause) >= deadline) {
      return Outcome(status);
    }
  }
}

absl::Status Connection::BeginStream(grpc::ClientContext& context,
                                     std::optional<std::chrono::milliseconds> timeout) {
  if (timeout) context.set_deadline(DeadlineIn(*timeout));
  // The channel's state is stale when no call is using it, so ask the daemon itself.
  v1::EchoResponse reply;
  return Call(&Stub::Echo, v1::EchoRequest(), &reply,
              Patience{std::min(patience_.timeout, timeout.value_or(patience_.timeout)),
                       patience_.wait_for_daemon});
}

}  // namespace kjudge
