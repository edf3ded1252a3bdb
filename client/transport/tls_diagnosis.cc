#include "client/transport/tls_diagnosis.h"

#include <netdb.h>
#include <sys/socket.h>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/transport/tls_faults.h"
#include "kernels/base/file_descriptor.h"
#include "proto/transport/pem.h"

namespace kjudge {
namespace {

FileDescriptor ConnectBriefly(const Address& address) {
  constexpr timeval kPatience{.tv_sec = 1};
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (getaddrinfo(address.host.c_str(), absl::StrCat(address.port).c_str(), &wanted, &first) != 0)
    return {};
  const std::unique_ptr<addrinfo, FreedBy<freeaddrinfo>> found(first);
  for (const addrinfo* at = first; at != nullptr; at = at->ai_next) {
    FileDescriptor link(socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
      setsockopt(link.get(), SOL_SOCKET, option, &kPatience, sizeof(kPatience));
    if (connect(link.get(), at->ai_addr, at->ai_addrlen) == 0) return link;
  }
  return {};
}

TlsContext ContextFor(const ClientCredentials& credentials) {
  TlsContext context(SSL_CTX_new(TLS_client_method()));
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  constexpr std::array<unsigned char, 3> kHttp2 = {2, 'h', '2'};
  SSL_CTX_set_alpn_protos(context.get(), kHttp2.data(), kHttp2.size());
  if (credentials.authority.empty()) SSL_CTX_set_default_verify_paths(context.get());
  for (const Certificate& trusted : CertificatesIn(credentials.authority))
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), trusted.get());
  if (!credentials.certificate.empty())
    ShowIdentity(*context, credentials.certificate, credentials.key);
  return context;
}

// In the words of tls_faults.txt.
struct Handshake {
  std::string end = "silence";
  std::string reason;
};

Handshake FailureOf(const SSL& session) {
  if (const auto verdict = SSL_get_verify_result(&session); verdict != X509_V_OK)
    return {"untrusted", X509_verify_cert_error_string(verdict)};
  const bool plain = ERR_GET_REASON(ERR_peek_error()) == SSL_R_WRONG_VERSION_NUMBER;
  return {plain ? "plain" : "hung up"};
}

// Until the daemon's first byte, since TLS 1.3 refuses a client only after the handshake. The bytes
// go through memory, because OpenSSL's own writes to a socket would raise SIGPIPE.
Handshake Converse(SSL& session, int link) {
  BIO* in = BIO_new(BIO_s_mem());
  BIO* out = BIO_new(BIO_s_mem());
  SSL_set_bio(&session, in, out);
  SSL_set_connect_state(&session);
  for (std::array<char, 4096> bytes{};;) {
    ERR_clear_error();
    const int read = SSL_read(&session, bytes.data(), 1);
    if (read > 0) return {"welcomed"};
    if (SSL_get_error(&session, read) != SSL_ERROR_WANT_READ) return FailureOf(session);
    for (int count = 0; (count = BIO_read(out, bytes.data(), bytes.size())) > 0;)
      send(link, bytes.data(), count, MSG_NOSIGNAL);
    const ssize_t count = recv(link, bytes.data(), bytes.size(), 0);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return {};
    if (count <= 0) return {"hung up"};
    BIO_write(in, bytes.data(), static_cast<int>(count));
  }
}

Handshake ShakeHands(const Address& address, const ClientCredentials& credentials) {
  const FileDescriptor link = ConnectBriefly(address);
  if (!link) return {};
  const TlsContext context = ContextFor(credentials);
  const std::unique_ptr<SSL, FreedBy<SSL_free>> session(SSL_new(context.get()));
  const std::string name = address.CertifiedName();
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session.get()), name.c_str()) != 1)
    SSL_set1_host(session.get(), name.c_str());
  Handshake handshake = Converse(*session, link.get());
  ERR_clear_error();
  return handshake;
}

}  // namespace

absl::Status DiagnoseTls(const Address& address, const ClientCredentials& credentials) {
  if (!address.path.empty()) return absl::OkStatus();
  auto [end, reason] = ShakeHands(address, credentials);
  // A daemon that is stopping hangs up too, but on everyone.
  if (end == "hung up" && !credentials.certificate.empty()) {
    end = ShakeHands(address, {.authority = credentials.authority}).end;
    end += " only without a certificate";
  }
  const std::string wanted = absl::StrCat(credentials.uses_tls() ? "tls " : "plain ", end, ": ");
  for (absl::string_view fault : absl::StrSplit(kTlsFaults, '\n')) {
    if (!absl::ConsumePrefix(&fault, wanted)) continue;
    return Error(
        absl::StatusCode::kUnauthenticated, "the daemon at ", address.ToString(), " ",
        absl::StrReplaceAll(fault, {{"{reason}", reason}, {"{name}", address.CertifiedName()}}));
  }
  return absl::OkStatus();
}

}  // namespace kjudge
