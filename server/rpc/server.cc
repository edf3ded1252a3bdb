#include "server/rpc/server.h"

#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <sys/stat.h>

#include <cstdlib>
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
  services["kjudge.v1.Inventory"] = MakeInventoryService(daemon, reception);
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
  // gRPC would inflate a whole message before it applied that limit.
  for (const auto algorithm : {GRPC_COMPRESS_DEFLATE, GRPC_COMPRESS_GZIP})
    builder.SetCompressionAlgorithmSupportStatus(algorithm, false);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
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

// The gRPC server, and what is served beside it.
class Edge {
 public:
  Edge(Daemon& daemon, std::shared_ptr<Keyring> keyring)
      : daemon_(daemon),
        keyring_(std::move(keyring)),
        metrics_(daemon.options().metrics ? std::make_shared<CallMetrics>() : nullptr),
        gate_(std::make_shared<Gate>(keyring_, metrics_)),
        reception_(*gate_),
        services_(MakeServices(daemon, reception_)),
        addresses_(daemon.options().listen) {}

  // Calls are told that the daemon is starting.
  absl::Status Listen() {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    for (const auto& [name, service] : services_) builder.RegisterService(service.get());
    std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>> observers;
    observers.push_back(ObserveCalls(gate_));
    builder.experimental().SetInterceptorCreators(std::move(observers));
    SetTransportLimits(builder);
    for (Address& address : addresses_) {
      builder.AddListeningPort(
          address.ToGrpcTarget(),
          HasTls(address) ? GatedTls(gate_) : grpc::InsecureServerCredentials(), &address.port);
    }
    server_ = builder.BuildAndStart();
    if (server_ == nullptr)
      return absl::FailedPreconditionError("cannot listen: an address is in use or not allowed");
    SetServing(false);
    for (const Address& address : addresses_) {
      if (!address.path.empty()) chmod(address.path.c_str(), 0600);
      LogInfo("starting at " + address.ToString());
    }
    return absl::OkStatus();
  }

  // Once the daemon has started.
  absl::Status Open() {
    KJ_ASSIGN_OR_RETURN(buffers_, ServeBuffers(daemon_));
    if (const std::optional<Address>& address = daemon_.options().metrics) {
      const auto calls = [this] { return metrics_->registry()->Collect(); };
      const auto gauges = [this] {
        return ReadDaemonGauges(daemon_, reception_.shares(), keyring_.get());
      };
      KJ_ASSIGN_OR_RETURN(endpoint_, ServeMetrics(*address, {calls, gauges}, keyring_.get()));
    }
    reception_.Open();
    SetServing(true);
    for (const Address& address : addresses_)
      LogInfo("listening on " + address.ToString() + (HasTls(address) ? " with TLS" : ""));
    return absl::OkStatus();
  }

  // Returns whether to go on.
  bool Obey(Command command) {
    if (command == Command::kReload) ReloadCredentials(*gate_);
    if (command == Command::kStop) LogInfo("shutting down");
    return command != Command::kStop;
  }

  // Runs on shared buffers pass no reception, but their buffers count as reserved memory.
  bool WasUsed() { return reception_.WasUsed() || daemon_.memory().reserved() > 0; }

  // For one that was never opened, and so has nothing to finish.
  void Abandon() { server_->Shutdown(std::chrono::system_clock::now()); }

  void Close() {
    constexpr std::chrono::seconds kGrace{2};
    server_->GetHealthCheckService()->Shutdown();
    daemon_.Drain();
    const std::future<void> shutdown = std::async(std::launch::async, [&] {
      server_->Shutdown(std::chrono::system_clock::now() + kGrace + std::chrono::seconds(1));
    });
    shutdown.wait_for(kGrace);
    daemon_.StopDevices();
    shutdown.wait();
  }

 private:
  bool HasTls(const Address& address) const { return keyring_ != nullptr && address.path.empty(); }

  void SetServing(bool serving) {
    grpc::HealthCheckServiceInterface& health = *server_->GetHealthCheckService();
    health.SetServingStatus(serving);
    for (const auto& [name, service] : services_) health.SetServingStatus(name, serving);
  }

  Daemon& daemon_;
  std::unique_ptr<BufferServer> buffers_;
  std::shared_ptr<Keyring> keyring_;
  std::shared_ptr<CallMetrics> metrics_;
  std::shared_ptr<Gate> gate_;
  Reception reception_;
  std::shared_ptr<HttpServer> endpoint_;
  std::map<std::string, std::unique_ptr<grpc::Service>> services_;
  std::vector<Address> addresses_;  // With the ports that were chosen.
  std::unique_ptr<grpc::Server> server_;
};

absl::Status StartUnlessStopped(Daemon& daemon, Edge& edge, ServingProcess& process) {
  constexpr std::chrono::milliseconds kPeriod{20};
  std::future<absl::Status> started = std::async(std::launch::async, &Daemon::Start, &daemon);
  while (started.wait_for(kPeriod) != std::future_status::ready) {
    if (edge.Obey(process.PendingCommand())) continue;
    // Nothing has been acknowledged, and every step of a start can be cut short.
    edge.Abandon();
    std::_Exit(0);
  }
  return started.get();
}

}  // namespace

absl::Status Serve(Daemon& daemon, const std::shared_ptr<Keyring>& keyring,
                   ServingProcess& process) {
  gpr_set_log_function(LogForGrpc);
  KeepGrpcUntilExit();
  Edge edge(daemon, keyring);
  KJ_RETURN_IF_ERROR(edge.Listen());
  process.OnListening();
  absl::Status opened = StartUnlessStopped(daemon, edge, process);
  if (opened.ok()) opened = edge.Open();
  if (!opened.ok()) {
    edge.Abandon();
    return opened;
  }
  process.OnServing();
  while (edge.Obey(process.AwaitCommand(edge.WasUsed()))) {
  }
  edge.Close();
  return absl::OkStatus();
}

}  // namespace kjudge
