#pragma once

#include <grpc/grpc_security.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/server_interceptor.h>

#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "server/access/keyring.h"
#include "server/access/methods.h"
#include "server/base/log.h"
#include "server/metrics/call_metrics.h"

namespace kjudge {

// Decides who a caller is, and whether it may make a call. Thread-safe.
class Gate {
 public:
  // Either may be null. Without a keyring no listener has TLS, and every caller is an admin.
  Gate(std::shared_ptr<Keyring> keyring, std::shared_ptr<CallMetrics> metrics)
      : keyring_(std::move(keyring)), metrics_(std::move(metrics)) {}

  // For each call on a TLS listener, before its request is read or any handler sees it.
  absl::Status Screen(const grpc_auth_context* connection, std::span<const grpc_metadata> headers);

  // For a call that has reached its handler. It fails if the credential was revoked on the way.
  absl::StatusOr<Caller> Identify(grpc::ServerContextBase& context) const;

  // Until it is forgotten, the stream is ended if its credential loses the role for it.
  void Follow(grpc::ServerContextBase& context, const Method& method);
  void Forget(grpc_call* call);

  // Reads the files again. On an error, the old credentials stay in force.
  absl::Status Reload();

  const Keyring* keyring() const { return keyring_.get(); }
  CallMetrics* metrics() const { return metrics_.get(); }

 private:
  struct Followed {
    Proof proof;
    const Method* method;
  };

  absl::Status Authorize(const Proof& proof, const Method* method) const;

  std::shared_ptr<Keyring> keyring_;
  std::shared_ptr<CallMetrics> metrics_;
  LogLimiter refusals_logged_;
  std::mutex mutex_;
  std::map<grpc_call*, Followed> followed_;
};

// For ports whose every call passes the gate, and whose handshakes use its keyring's latest files.
std::shared_ptr<grpc::ServerCredentials> GatedTls(std::shared_ptr<Gate> gate);

// Its caller gets this status, whatever its handler does.
void EndCall(grpc_call* call, const absl::Status& why);

// For the calls of every service: ends those whose request was too costly to parse, logs an
// admin's, has the gate follow streams, and keeps metrics. It leaves Rank and Echo alone, since an
// intercepted call takes extra turns through gRPC's queue.
std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface> ObserveCalls(
    std::shared_ptr<Gate> gate);

}  // namespace kjudge
