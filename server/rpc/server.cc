#include "server/rpc/server.h"

#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <sys/stat.h>

#include <future>

#include "kernels/base/limits.h"
#include "kernels/base/status.h"
#include "proto/grpc_lifetime.h"
#include "server/base/log.h"
#include "server/metrics/daemon_gauges.h"
#include "server/metrics/endpoint.h"
#include "server/rpc/gate.h"
#include "server/rpc/services.h"
#include "server/running/buffer_server.h"

namespace kjudge {

namespace {

absl::StatusOr<std::unique_ptr<BufferServer>> ServeBuffers(Daemon& daemon) {
  std::vector<std::string> paths;
  for (const Address& address : daemon.options().listen) {
    if (std::string path = address.BufferSocketPath(); !path.empty()) {
      paths.push_back(std::move(path));
    } else if (!address.path.empty()) {
      LogWarning(address.ToString() +
                 " is too long for a socket beside it, so runs will be copied");
    }
  }
  return BufferServer::Start({daemon.runner(), daemon.devices(), daemon.memory()}, paths);
}

// By the name that health checks ask for. Their RPCs' roles are in server/access/methods.cc.
std::map<std::string, std::unique_ptr<grpc::Service>> MakeServices(Daemon& daemon,
                                                                   Reception& reception) {
  std::map<std::string, std::unique_ptr<grpc::Service>> services;
  services["kjudge.v1.Dispatch"] = MakeDispatchService(daemon, reception);
  services["kjudge.v1.Store"] = MakeStoreService(daemon, reception);
  services["kjudge.v1.Usage"] = MakeUsageService(daemon, reception);
  return services;
}

// It reports each failed handshake, for one.
void LogForGrpc(gpr_log_func_args* entry) {
  static auto* const kLimiter = new LogLimiter;
  const std::string message = absl::StrCat("gRPC: ", entry->message);
  entry->severity == GPR_LOG_SEVERITY_ERROR ? kLimiter->Warn(message) : LogInfo(message);
}

void ReloadCredentials(Gate& gate) {
  if (gate.keyring() == nullptr) {
    LogInfo("there are no credentials to reload");
  } else if (const absl::Status reloaded = gate.Reload(); !reloaded.ok()) {
    if (gate.metrics() != nullptr) gate.metrics()->CountFailedReload();
    LogError(absl::StrCat("kept the old credentials: ", reloaded.message()));
  }
}

void SetTransportLimits(grpc::ServerBuilder& builder) {
  // Only reflection takes a thread for each stream, and one caller must not use up the process's.
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(256));
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 20'000);
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // With SO_REUSEPORT, a second daemon would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Clients ping every 30 seconds, to notice a daemon that is gone without a word.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 10'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  // The daemon does the same, to free the buffers of a client whose host is gone. The long wait is
  // for a client that is only stopped in a debugger.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 300'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 300'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
}

}  // namespace

absl::Status Serve(Daemon& daemon, const std::shared_ptr<Keyring>& keyring,
                   const std::function<Command()>& next_command) {
  constexpr std::chrono::seconds kGrace{2};
  const DaemonOptions& options = daemon.options();
  KJ_ASSIGN_OR_RETURN(const std::unique_ptr<BufferServer> buffers, ServeBuffers(daemon));
  gpr_set_log_function(LogForGrpc);
  KeepGrpcUntilExit();
  const auto metrics = options.metrics ? std::make_shared<CallMetrics>() : nullptr;
  const auto gate = std::make_shared<Gate>(keyring, metrics);
  Reception reception(*gate);
  std::shared_ptr<HttpServer> endpoint;
  if (options.metrics) {
    const auto calls = [&] { return metrics->registry()->Collect(); };
    const auto gauges = [&] { return ReadDaemonGauges(daemon, reception.shares(), keyring.get()); };
    KJ_ASSIGN_OR_RETURN(endpoint, ServeMetrics(*options.metrics, {calls, gauges}, keyring.get()));
  }

  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  const auto services = MakeServices(daemon, reception);
  grpc::ServerBuilder builder;
  for (const auto& [name, service] : services) builder.RegisterService(service.get());
  std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>> observers;
  observers.push_back(ObserveCalls(gate));
  builder.experimental().SetInterceptorCreators(std::move(observers));
  SetTransportLimits(builder);
  const auto has_tls = [&keyring](const Address& at) { return keyring && at.path.empty(); };
  std::vector<Address> addresses = options.listen;
  for (Address& address : addresses) {
    builder.AddListeningPort(address.ToGrpcTarget(),
                             has_tls(address) ? GatedTls(gate) : grpc::InsecureServerCredentials(),
                             &address.port);
  }
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr)
    return absl::FailedPreconditionError("cannot listen: an address is in use or not allowed");
  for (const auto& [name, service] : services)
    server->GetHealthCheckService()->SetServingStatus(name, true);
  for (const Address& address : addresses) {
    if (!address.path.empty()) chmod(address.path.c_str(), 0600);
    LogInfo("listening on " + address.ToString() + (has_tls(address) ? " with TLS" : ""));
  }

  while (next_command() == Command::kReload) ReloadCredentials(*gate);
  LogInfo("shutting down");
  server->GetHealthCheckService()->Shutdown();
  daemon.Drain();
  const std::future<void> shutdown = std::async(std::launch::async, [&] {
    server->Shutdown(std::chrono::system_clock::now() + kGrace + std::chrono::seconds(1));
  });
  shutdown.wait_for(kGrace);
  daemon.StopDevices();
  shutdown.wait();
  return absl::OkStatus();
}

}  // namespace kjudge
