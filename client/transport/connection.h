#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/client.h"
#include "client/transport/credentials.h"
#include "client/transport/own_daemon.h"
#include "kjudge/v1/dispatch.grpc.pb.h"
#include "proto/transport/address.h"

namespace kjudge {

// At most a year away, so that nothing overflows.
std::chrono::system_clock::time_point DeadlineIn(std::chrono::milliseconds timeout);

bool IsDaemonStarting(const absl::Status& status);

// The channels to a list of daemons, with the client's deadlines and retries. It stays with one
// daemon until that fails, and then with the next that answers. Thread-safe.
class Connection {
 public:
  using Stub = v1::Dispatch::Stub;

  struct Patience {
    std::chrono::milliseconds timeout;  // For each daemon.
    bool wait_for_daemon;
    // For a daemon that says it is starting: beyond the timeout, for up to five minutes. Only
    // such a call starts the user's own daemon.
    bool wait_for_start = false;
  };

  struct Route {
    Address address;
    std::shared_ptr<grpc::Channel> channel;
    std::unique_ptr<Stub> stub;
  };

  static absl::StatusOr<std::shared_ptr<Connection>> Open(const ClientOptions& options);

  // For a program that is about to run others. It starts the user's own daemon if need be, but does
  // not wait until that serves. It warns if the daemon is of another version.
  absl::Status Greet();

  // Every unary call can be repeated safely, so one that loses its daemon is tried again.
  template <typename Request, typename Response>
  absl::Status Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                    const Request& request, Response* response,
                    std::optional<Patience> patience = std::nullopt) {
    return Retry(patience.value_or(patience_), [&](Stub& stub, grpc::ClientContext& context) {
      return (stub.*method)(&context, request, response);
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
  // A stream's outcome, saying where the daemon was expected if it is away.
  absl::Status Outcome(const grpc::Status& status) const { return Outcome(route(), status); }
  static absl::Status Outcome(const Route& route, const grpc::Status& status);

  // Makes the attempt on each daemon in turn, until one is there, has its store and takes this
  // client's credentials. Otherwise it gives the most telling of their errors.
  absl::Status AskEach(absl::FunctionRef<absl::Status(const Route&)> attempt,
                       std::optional<Patience> patience = std::nullopt);
  // The deadline of an attempt, given that the time spent waiting for a start does not count.
  std::chrono::system_clock::time_point PutOff(std::chrono::system_clock::time_point deadline,
                                               Patience patience) const;
  // Whether gRPC should hold a call until its daemon is there. Not while another daemon might
  // answer or be started, nor on a port before a failed handshake has had the chance to show.
  bool WaitsInGrpc(Patience patience, bool first_round) const;
  // Between rounds. It also drives reconnection, which gRPC does only while something waits.
  void Pause() const;
  // Whether that very daemon answers. If not, later calls start with the next.
  bool CheckAlive(const Route& route);

  // Makes it the daemon that calls go to first.
  void Settle(const Route& route);
  // Stopped when that changes.
  std::stop_token until_moved() const;

  // The daemon that calls go to first, or one so many places after it.
  const Route& route(size_t skipped = 0) const {
    return routes_[(current_ + skipped) % routes_.size()];
  }
  bool has_several() const { return routes_.size() > 1; }
  Stub& stub() const { return *route().stub; }
  const std::shared_ptr<grpc::Channel>& channel() const { return route().channel; }
  const Address& address() const { return route().address; }
  const Patience& patience() const { return patience_; }

 private:
  explicit Connection(Patience patience) : patience_(patience) {}

  absl::Status Retry(Patience patience,
                     absl::FunctionRef<grpc::Status(Stub&, grpc::ClientContext&)> call);
  absl::Status AskEachOnce(absl::FunctionRef<absl::Status(const Route&)> attempt);
  absl::Status AskOrStart(absl::FunctionRef<absl::Status(const Route&)> attempt, bool may_start);
  absl::Status WhyNoneAnswers();

  std::vector<Route> routes_;
  std::optional<OwnDaemon> own_;  // If no server was named.
  ClientCredentials credentials_;
  Patience patience_;
  std::atomic<size_t> current_ = 0;
  std::atomic<std::chrono::system_clock::time_point> waited_for_start_until_;
  mutable std::mutex move_mutex_;
  std::stop_source moved_;
  std::mutex diagnosis_mutex_;
  absl::Status diagnosis_;
  std::chrono::steady_clock::time_point diagnosis_expires_;
};

}  // namespace kjudge
