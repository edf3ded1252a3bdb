#include <google/protobuf/message.h>
#include <google/protobuf/text_format.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "kernels/base/text.h"
#include "kernels/base/utf8.h"
#include "proto/grpc_status.h"
#include "proto/parse_cost.h"
#include "server/rpc/gate.h"

namespace kjudge {
namespace {

using Hook = grpc::experimental::InterceptionHookPoints;
using RpcInfo = grpc::experimental::ServerRpcInfo;

// On one line, with long fields cut.
std::string Summary(const google::protobuf::Message& request) {
  constexpr size_t kLargest = 16 << 10;
  constexpr size_t kLongest = 1000;
  if (const size_t bytes = request.ByteSizeLong(); bytes > kLargest)
    return absl::StrCat(bytes, " bytes");
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  printer.SetUseUtf8StringEscaping(true);
  printer.SetTruncateStringFieldLongerThan(256);
  std::string text;
  printer.PrintToString(request, &text);
  return std::string(FirstBytes(absl::StripAsciiWhitespace(text), kLongest));
}

// An admin's call, until its outcome is known.
struct AuditEntry {
  void Begin(const Gate& gate, grpc::ServerContextBase& context) {
    peer = context.peer();
    const absl::StatusOr<Caller> identified = gate.Identify(context);
    caller = identified.ok() ? identified->name : "a client that was just revoked";
    // Not always the socket's owner, since the socket may have been opened to a group.
    if (caller.empty()) caller = "a local user";
  }

  void Log(const Method& method, const absl::Status& status) const {
    const std::string outcome = Printable(status.ToString());
    LogEvent(absl::StrCat("admin action by ", caller, " (", peer, "): ", method.name, " {", request,
                          "}: ", outcome),
             {{"event", "admin"},
              {"caller", caller},
              {"peer", peer},
              {"rpc", method.name},
              {"request", request},
              {"outcome", outcome}});
  }

  std::string caller;
  std::string peer;
  std::string request;  // Of a stream, the first message.
};

class CallObserver final : public grpc::experimental::Interceptor {
 public:
  CallObserver(std::shared_ptr<Gate> gate, const Method& method, RpcInfo& info)
      : gate_(std::move(gate)), method_(method), info_(info) {}

  ~CallObserver() override {
    if (followed_ != nullptr) gate_->Forget(followed_);
  }

  void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
    if (batch->QueryInterceptionHookPoint(Hook::POST_RECV_INITIAL_METADATA)) Begin();
    // So no RPC of ours that is observed may be served as raw bytes.
    if (ours_ && batch->QueryInterceptionHookPoint(Hook::POST_RECV_MESSAGE) &&
        batch->GetRecvMessage() != nullptr) {
      Hear(*static_cast<google::protobuf::Message*>(batch->GetRecvMessage()));
    }
    if (batch->QueryInterceptionHookPoint(Hook::PRE_SEND_STATUS))
      End(FromGrpc(batch->GetSendStatus()));
    batch->Proceed();
  }

 private:
  bool audited() const { return method_.role == Role::kAdmin; }

  void Begin() {
    grpc::ServerContextBase& context = *info_.server_context();
    if (audited()) audit_.Begin(*gate_, context);
    if (gate_->keyring() == nullptr || info_.type() == RpcInfo::Type::UNARY) return;
    followed_ = context.c_call();
    gate_->Follow(context, method_);
  }

  void Hear(const google::protobuf::Message& request) {
    if (audited() && !std::exchange(heard_, true)) audit_.request = Summary(request);
    if (const absl::Status refusal = RefusalOf(request); !refusal.ok())
      EndCall(info_.server_context()->c_call(), refusal);
  }

  void End(const absl::Status& status) const {
    if (audited()) audit_.Log(method_, status);
    if (CallMetrics* metrics = gate_->metrics())
      metrics->CountCall(method_, started_, status.code());
  }

  std::shared_ptr<Gate> gate_;
  const Method& method_;
  RpcInfo& info_;
  bool ours_ = absl::StartsWith(info_.method(), "/kjudge.");
  CallMetrics::Clock::time_point started_ = CallMetrics::Clock::now();
  grpc_call* followed_ = nullptr;
  bool heard_ = false;
  AuditEntry audit_;
};

class CallObservers final : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  explicit CallObservers(std::shared_ptr<Gate> gate) : gate_(std::move(gate)) {}

  grpc::experimental::Interceptor* CreateServerInterceptor(RpcInfo* info) override {
    const absl::string_view path = absl::NullSafeStringView(info->method());
    if (path == "/kjudge.v1.Dispatch/Rank" || path == "/kjudge.v1.Dispatch/Echo") return nullptr;
    const Method* method = FindMethod(path);
    return method == nullptr ? nullptr : new CallObserver(gate_, *method, *info);
  }

 private:
  std::shared_ptr<Gate> gate_;
};

}  // namespace

std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface> ObserveCalls(
    std::shared_ptr<Gate> gate) {
  return std::make_unique<CallObservers>(std::move(gate));
}

}  // namespace kjudge
