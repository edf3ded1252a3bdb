#include "server/rpc/gate.h"

#include <optional>
#include <vector>

#include "proto/transport/pem.h"

namespace kjudge {
namespace {

using AuthContext = std::unique_ptr<grpc_auth_context, FreedBy<grpc_auth_context_release>>;

constexpr const char* kAuthorization = "authorization";

absl::string_view TextOf(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

absl::string_view PropertyOf(const grpc_auth_context* connection, const char* name) {
  grpc_auth_property_iterator named = grpc_auth_context_find_properties_by_name(connection, name);
  const grpc_auth_property* first = grpc_auth_property_iterator_next(&named);
  return first == nullptr ? "" : absl::string_view(first->value, first->value_length);
}

// A token counts before a certificate, and a wrong one is not made up for by it.
Proof ProofOf(const grpc_auth_context* connection, absl::string_view authorization) {
  if (Proof token = Proof::OfBearer(authorization); token.kind != Proof::Kind::kNone) return token;
  const absl::string_view pem = PropertyOf(connection, GRPC_X509_PEM_CERT_PROPERTY_NAME);
  return pem.empty() ? Proof{} : Proof{Proof::Kind::kCertificate, FingerprintOf(pem)};
}

// Nothing for a call on a listener without TLS.
std::optional<Proof> ProofOf(const grpc_auth_context* connection,
                             const grpc::ServerContextBase& context) {
  if (PropertyOf(connection, GRPC_TRANSPORT_SECURITY_TYPE_PROPERTY_NAME) !=
      GRPC_SSL_TRANSPORT_SECURITY_TYPE) {
    return std::nullopt;
  }
  const auto header = context.client_metadata().find(kAuthorization);
  if (header == context.client_metadata().end()) return ProofOf(connection, "");
  return ProofOf(connection, {header->second.data(), header->second.size()});
}

}  // namespace

void EndCall(grpc_call* call, const absl::Status& why) {
  grpc_call_cancel_with_status(call, static_cast<grpc_status_code>(why.code()),
                               std::string(why.message()).c_str(), nullptr);
}

absl::Status Gate::Authorize(const Proof& proof, const Method* method) const {
  KJ_ASSIGN_OR_RETURN(const Caller caller, keyring_->current()->roster.Identify(proof));
  if (method == nullptr) return absl::PermissionDeniedError("no role may call this RPC");
  if (caller.role >= method->role) return absl::OkStatus();
  return Error(absl::StatusCode::kPermissionDenied, method->name, " needs the role ",
               NameOf(method->role), ", and the client ", caller.name, " has ",
               NameOf(caller.role));
}

absl::Status Gate::Screen(const grpc_auth_context* connection,
                          std::span<const grpc_metadata> headers) {
  const Method* method = nullptr;
  absl::string_view authorization;
  int authorizations = 0;
  for (const grpc_metadata& header : headers) {
    const absl::string_view key = TextOf(header.key);
    if (key == ":path") method = FindMethod(TextOf(header.value));
    if (key != kAuthorization) continue;
    authorization = TextOf(header.value);
    ++authorizations;
  }
  // With two, the one that was checked might not be the one that is logged.
  absl::Status verdict = authorizations > 1
                             ? absl::UnauthenticatedError("a call may have one token only")
                             : Authorize(ProofOf(connection, authorization), method);
  if (verdict.ok()) return verdict;
  if (metrics_ != nullptr) metrics_->CountFailure(method, verdict.code());
  refusals_logged_.Warn(absl::StrCat("refused a call: ", verdict.message()));
  return verdict;
}

absl::StatusOr<Caller> Gate::Identify(grpc::ServerContextBase& context) const {
  // gRPC makes one of these for each connection, and nothing else tells those of a socket apart.
  const AuthContext connection(grpc_call_auth_context(context.c_call()));
  Caller caller{.role = Role::kAdmin};
  if (const std::optional<Proof> proof = ProofOf(connection.get(), context)) {
    KJ_ASSIGN_OR_RETURN(caller, keyring_->current()->roster.Identify(*proof));
  }
  caller.connection = connection.get();
  return caller;
}

void Gate::Follow(grpc::ServerContextBase& context, const Method& method) {
  const std::optional<Proof> proof =
      ProofOf(AuthContext(grpc_call_auth_context(context.c_call())).get(), context);
  if (!proof) return;
  {
    const std::lock_guard lock(mutex_);
    followed_[context.c_call()] = {*proof, &method};
  }
  // A reload may have come since it was screened.
  if (const absl::Status verdict = Authorize(*proof, &method); !verdict.ok())
    EndCall(context.c_call(), verdict);
}

void Gate::Forget(grpc_call* call) {
  const std::lock_guard lock(mutex_);
  followed_.erase(call);
}

absl::Status Gate::Reload() {
  KJ_RETURN_IF_ERROR(keyring_->Reload());
  std::vector<std::pair<grpc_call*, absl::Status>> revoked;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [call, followed] : followed_) {
      absl::Status verdict = Authorize(followed.proof, followed.method);
      if (verdict.ok()) continue;
      grpc_call_ref(call);
      revoked.emplace_back(call, std::move(verdict));
    }
  }
  // Without the lock, since a call that ends is forgotten.
  for (const auto& [call, why] : revoked) {
    EndCall(call, why);
    grpc_call_unref(call);
  }
  LogInfo(absl::StrCat("reloaded the certificate and ", keyring_->current()->roster.size(),
                       " clients' credentials, and ended ", revoked.size(), " streams"));
  return absl::OkStatus();
}

}  // namespace kjudge
