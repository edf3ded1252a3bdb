#include "client/transport/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <thread>

#include "client/transport/tls_diagnosis.h"
#include "kernels/base/host.h"
#include "kernels/base/limits.h"
#include "kernels/base/terminal.h"
#include "proto/grpc_status.h"

namespace kjudge {
namespace {

constexpr std::chrono::milliseconds kPauseBetweenRounds{20};
constexpr std::chrono::minutes kLongestStart{5};

absl::StatusOr<std::vector<Address>> AddressesIn(const std::string& named) {
  if (!named.empty()) return Address::ParseList(named);
  KJ_ASSIGN_OR_RETURN(const Address only, DefaultAddress());
  return std::vector{only};
}

std::shared_ptr<grpc::Channel> ChannelTo(const Address& address, const ClientCredentials& own,
                                         bool has_others) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // The daemon is near, so look for it again soon, and never through a proxy.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // Despite its name, this is how long connecting may take.
  if (has_others) arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 2000);
  auto credentials = grpc::InsecureChannelCredentials();
  if (address.path.empty() && own.uses_tls()) {
    if (address.written_as_localhost) arguments.SetSslTargetNameOverride(address.CertifiedName());
    credentials = grpc::SslCredentials({own.authority, own.key, own.certificate});
    if (!own.token.empty()) {
      credentials =
          grpc::CompositeChannelCredentials(credentials, grpc::AccessTokenCredentials(own.token));
    }
  }
  return grpc::CreateCustomChannel(address.ToGrpcTarget(), credentials, arguments);
}

absl::Status NoDaemonAt(const std::string& where) {
  return Error(absl::StatusCode::kUnavailable, "no daemon answers at ", where,
               "; start kjudged, or name another with --server or KJUDGE_SERVER");
}

bool IsDaemonAway(const absl::Status& status) {
  return absl::IsUnavailable(status) && !IsStoreAway(status);
}

}  // namespace

std::chrono::system_clock::time_point DeadlineIn(std::chrono::milliseconds timeout) {
  return std::chrono::system_clock::now() +
         std::min<std::chrono::milliseconds>(timeout, std::chrono::years(1));
}

bool IsStoreAway(const absl::Status& status) {
  return absl::IsUnavailable(status) && HasDetail<v1::StoreOutage>(status);
}

bool IsDaemonStarting(const absl::Status& status) {
  return absl::IsUnavailable(status) && HasDetail<v1::DaemonStarting>(status);
}

absl::StatusOr<std::shared_ptr<Connection>> Connection::Open(const ClientOptions& options) {
  const std::string named = options.server.empty() ? Environment("KJUDGE_SERVER") : options.server;
  KJ_ASSIGN_OR_RETURN(const std::vector<Address> addresses, AddressesIn(named));
  std::shared_ptr<Connection> connection(
      new Connection({options.timeout, options.wait_for_daemon, /*wait_for_start=*/true}));
  if (std::ranges::any_of(addresses, [](const Address& at) { return at.path.empty(); })) {
    KJ_ASSIGN_OR_RETURN(connection->credentials_, ClientCredentials::Read(options));
  }
  for (const Address& address : addresses) {
    const auto channel = ChannelTo(address, connection->credentials_, addresses.size() > 1);
    connection->routes_.push_back({address, channel, std::make_unique<Stub>(channel)});
  }
  if (named.empty()) connection->own_.emplace(addresses.front());
  return connection;
}

absl::Status Connection::Greet() {
  if (own_) {
    KJ_ASSIGN_OR_RETURN(const bool started, own_->Start());
    if (started) return absl::OkStatus();
  }
  v1::GetStatusResponse daemon;
  absl::Status asked = Call(&Stub::GetStatus, v1::GetStatusRequest(), &daemon,
                            Patience{patience_.timeout, patience_.wait_for_daemon});
  if (asked.ok() && daemon.version() != KJUDGE_VERSION) {
    PrintWarning(absl::StrCat(
        "the daemon at ", address().ToString(), " is version ", daemon.version(),
        ", and this client is " KJUDGE_VERSION "; install one version for both",
        own_ ? absl::StrCat(", or let the next client start its own after: kill ", daemon.pid())
             : ""));
  }
  return IsDaemonStarting(asked) ? absl::OkStatus() : asked;
}

absl::Status Connection::Outcome(const Route& route, const grpc::Status& status) {
  absl::Status outcome = FromGrpc(status);
  if (IsDaemonStarting(outcome)) {
    return FromGrpc({status.error_code(),
                     "the daemon at " + route.address.ToString() + " is starting",
                     status.error_details()});
  }
  const bool away = IsDaemonAway(outcome) || (absl::IsDeadlineExceeded(outcome) &&
                                              route.channel->GetState(false) != GRPC_CHANNEL_READY);
  return away ? NoDaemonAt(route.address.ToString()) : outcome;
}

absl::Status Connection::AskEach(absl::FunctionRef<absl::Status(const Route&)> attempt,
                                 std::optional<Patience> patience) {
  constexpr std::chrono::seconds kUnremarkable{2};
  constexpr std::chrono::milliseconds kLongestPause{250};
  const bool waits = patience.value_or(patience_).wait_for_start;
  absl::Status status = AskOrStart(attempt, waits);
  if (!IsDaemonStarting(status) || !waits) return status;
  const auto began = std::chrono::steady_clock::now();
  bool remarked = false;
  // Ever more rarely, so that a thousand ranks do not slow the start down.
  for (auto pause = kPauseBetweenRounds; IsDaemonStarting(status);
       pause = std::min(pause * 2, kLongestPause)) {
    const auto waited = std::chrono::steady_clock::now() - began;
    if (waited > kUnremarkable && !std::exchange(remarked, true))
      PrintWarning(absl::StrCat("waiting, since ", status.message()));
    if (waited > kLongestStart) {
      waited_for_start_until_ = std::chrono::system_clock::time_point();
      break;
    }
    std::this_thread::sleep_for(pause);
    waited_for_start_until_ = std::chrono::system_clock::now();
    status = AskOrStart(attempt, waits);
  }
  return status;
}

absl::Status Connection::AskOrStart(absl::FunctionRef<absl::Status(const Route&)> attempt,
                                    bool may_start) {
  constexpr std::chrono::seconds kToConnect{1};
  absl::Status status = AskEachOnce(attempt);
  if (!own_) return status;
  // Twice, since a daemon may be stopping, and since after a start that failed late the next one
  // waits to hear why.
  for (int round = 0; round < 2 && may_start && IsDaemonAway(status) && !IsDaemonStarting(status);
       ++round) {
    KJ_ASSIGN_OR_RETURN(const bool started, own_->Start());
    if (!started && !address().IsListening()) break;
    if (started) waited_for_start_until_ = std::chrono::system_clock::now();
    channel()->WaitForConnected(DeadlineIn(kToConnect));
    status = AskEachOnce(attempt);
  }
  if (!IsDaemonAway(status)) own_->NoteAnswer();
  return status;
}

std::chrono::system_clock::time_point Connection::PutOff(
    std::chrono::system_clock::time_point deadline, Patience patience) const {
  if (!patience.wait_for_start) return deadline;
  const auto afresh = waited_for_start_until_.load() +
                      std::min<std::chrono::milliseconds>(patience.timeout, std::chrono::years(1));
  return std::clamp(afresh, deadline, deadline + kLongestStart);
}

absl::Status Connection::AskEachOnce(absl::FunctionRef<absl::Status(const Route&)> attempt) {
  absl::Status telling;
  const size_t first = current_;
  for (size_t skipped = 0; skipped < routes_.size(); ++skipped) {
    const Route& route = routes_[(first + skipped) % routes_.size()];
    absl::Status status = attempt(route);
    if (!absl::IsUnavailable(status) && !absl::IsDeadlineExceeded(status) &&
        !absl::IsUnauthenticated(status)) {
      if (skipped > 0) Settle(route);
      return status;
    }
    if (IsDaemonStarting(status) ||
        (!IsDaemonAway(status) && (telling.ok() || absl::IsDeadlineExceeded(telling)))) {
      telling = std::move(status);
    }
  }
  return telling.ok() ? WhyNoneAnswers() : telling;
}

absl::Status Connection::WhyNoneAnswers() {
  using Clock = std::chrono::steady_clock;
  const std::lock_guard lock(diagnosis_mutex_);
  if (const Clock::time_point started = Clock::now(); started >= diagnosis_expires_) {
    diagnosis_ = absl::OkStatus();
    std::string listed;
    for (const Route& route : routes_) {
      if (diagnosis_.ok()) diagnosis_ = DiagnoseTls(route.address, credentials_);
      absl::StrAppend(&listed, listed.empty() ? "" : ", ", route.address.ToString());
    }
    diagnosis_.Update(NoDaemonAt(listed));
    // Silent hosts make it slow, and it must not slow down a program that can do without them.
    diagnosis_expires_ = Clock::now() + std::chrono::seconds(1) + 30 * (Clock::now() - started);
  }
  return diagnosis_;
}

bool Connection::WaitsInGrpc(Patience patience, bool first_round) const {
  return patience.wait_for_daemon && !has_several() && !own_ &&
         !(first_round && address().path.empty());
}

void Connection::Pause() const {
  const auto each = std::max<std::chrono::milliseconds>(kPauseBetweenRounds / routes_.size(),
                                                        std::chrono::milliseconds(2));
  for (const Route& route : routes_) {
    const auto until = DeadlineIn(each);
    route.channel->WaitForConnected(until);
    std::this_thread::sleep_until(until);
  }
}

absl::Status Connection::Retry(Patience patience,
                               absl::FunctionRef<grpc::Status(Stub&, grpc::ClientContext&)> call) {
  const auto deadline = DeadlineIn(patience.timeout);
  for (bool first_round = true;; first_round = false, Pause()) {
    const auto attempt = [&](const Route& route) {
      grpc::ClientContext context;
      context.set_deadline(has_several() ? DeadlineIn(patience.timeout)
                                         : PutOff(deadline, patience));
      context.set_wait_for_ready(WaitsInGrpc(patience, first_round));
      return Outcome(route, call(*route.stub, context));
    };
    absl::Status status = AskEach(attempt, patience);
    if (!IsDaemonAway(status) || !patience.wait_for_daemon || IsFailedStart(status) ||
        DeadlineIn(kPauseBetweenRounds) >= PutOff(deadline, patience)) {
      return status;
    }
  }
}

absl::Status Connection::BeginStream(grpc::ClientContext& context,
                                     std::optional<std::chrono::milliseconds> timeout) {
  Patience patience = patience_;
  patience.timeout = timeout.value_or(patience_.timeout);
  const auto deadline = DeadlineIn(patience.timeout);
  Patience for_connecting = patience;
  for_connecting.timeout = std::min(patience_.timeout, patience.timeout);
  // The channel's state is stale when no call is using it, so ask the daemon itself.
  v1::EchoResponse reply;
  KJ_RETURN_IF_ERROR(Call(&Stub::Echo, v1::EchoRequest(), &reply, for_connecting));
  if (timeout) context.set_deadline(PutOff(deadline, patience));
  return absl::OkStatus();
}

bool Connection::CheckAlive(const Route& route) {
  if (!has_several()) return Call(&Stub::Echo, v1::EchoRequest()).ok();
  grpc::ClientContext context;
  context.set_deadline(DeadlineIn(patience_.timeout));
  context.set_wait_for_ready(true);
  v1::EchoResponse reply;
  if (route.stub->Echo(&context, v1::EchoRequest(), &reply).ok()) return true;
  if (&route == &this->route()) Settle(this->route(1));
  return false;
}

void Connection::Settle(const Route& route) {
  const std::lock_guard lock(move_mutex_);
  const auto index = static_cast<size_t>(&route - routes_.data());
  if (current_.exchange(index) != index) std::exchange(moved_, {}).request_stop();
}

std::stop_token Connection::until_moved() const {
  const std::lock_guard lock(move_mutex_);
  return moved_.get_token();
}

}  // namespace kjudge
