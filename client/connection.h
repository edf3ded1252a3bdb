#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "client/client.h"
#include "kjudge/v1/dispatch.grpc.pb.h"
#include "proto/address.h"

namespace kjudge {

// At most a year away, so that nothing overflows.
std::chrono::system_clock::time_point DeadlineIn(std::chrono::milliseconds timeout);

// The channel to a daemon, with the client's deadlines and retries. Thread-safe.
class Connection {
 public:
  using Stub = v1::Dispatch::Stub;

  struct Patience {
    std::chrono::milliseconds timeout;
    bool wait_for_daemon;
  };

  static absl::StatusOr<std::shared_ptr<Connection>> Open(const ClientOptions& options);

  // Every unary call can be repeated safely, so one that loses its daemon is tried again.
  template <typename Request, typename Response>
  absl::Status Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                    const Request& request, Response* response,
                    std::optional<Patience> patience = std::nullopt) {
    return Retry(patience.value_or(patience_), [&](grpc::ClientContext& context) {
      return (stub_.*method)(&context, request, response);
    });
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const Request& request) {
    Response response;
    KJ_RETURN_IF_ERROR(Call(method, request, &response));
    return response;
  }

  // For a stream, which may rightly last long: waits only for the connection, and sets `timeout`.
  absl::Status BeginStream(grpc::ClientContext& context,
                           std::optional<std::chrono::milliseconds> timeout);
  // A call's outcome, saying where the daemon was expected if it is away.
  absl::Status Outcome(const grpc::Status& status) const;

  Stub& stub() { return stub_; }
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }
  const Address& address() const { return address_; }
  const Patience& patience() const { return patience_; }

 private:
  Connection(Address address, std::shared_ptr<grpc::Channel> channel, Patience patience)
      : address_(std::move(address)),
        channel_(std::move(channel)),
        stub_(channel_),
        patience_(patience) {}

  absl::Status Retry(Patience patience,
                     absl::FunctionRef<grpc::Status(grpc::ClientContext&)> call) const;
  absl::Status NoDaemon() const;

  Address address_;
  std::shared_ptr<grpc::Channel> channel_;
  Stub stub_;
  Patience patience_;
};

}  // namespace kjudge
