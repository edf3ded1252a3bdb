#include "server/access/keyring.h"

#include "proto/transport/pem.h"
#include "server/base/log.h"

namespace kjudge {
namespace {

// OpenSSL refuses weak keys and digests only here, and gRPC would then keep that to itself.
absl::Status CheckServable(const KeyPair& pair, const std::string& path) {
  const TlsContext context(SSL_CTX_new(TLS_server_method()));
  if (SSL_CTX_use_certificate(context.get(), &pair.certificate()) == 1) return absl::OkStatus();
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return Invalid("TLS cannot use the certificate ", path, ": ",
                 reason == nullptr ? "OpenSSL refuses it" : reason);
}

absl::Status ReadOwnIdentity(const TlsFiles& files, Credentials& credentials) {
  const NamedFile& certificate = files.certificate;
  KJ_RETURN_IF_ERROR(Located(ReadCertificates(certificate.path).status(), certificate.named_by));
  const absl::StatusOr<KeyPair> pair = ReadKeyPair(certificate.path, files.key.path);
  KJ_RETURN_IF_ERROR(Located(pair.status(), files.key.named_by));
  KJ_RETURN_IF_ERROR(Located(CheckInDate(*pair, certificate.path), certificate.named_by));
  KJ_RETURN_IF_ERROR(Located(CheckServable(*pair, certificate.path), certificate.named_by));
  credentials.certificate = pair->chain.pem;
  credentials.key = pair->key_pem;
  credentials.expires_unix_seconds = ExpiryOf(pair->certificate());
  return absl::OkStatus();
}

void WarnOfExpiry(const Credentials& credentials, const std::string& path) {
  constexpr int64_t kNoticeDays = 30;
  const int64_t days = (credentials.expires_unix_seconds - std::time(nullptr)) / 86'400;
  if (days < kNoticeDays)
    LogWarning(absl::StrCat("the certificate ", path, " expires within ", days + 1, " days"));
}

}  // namespace

absl::StatusOr<std::shared_ptr<Keyring>> Keyring::Open(const TlsFiles& files) {
  std::shared_ptr<Keyring> keyring(new Keyring(files));
  KJ_RETURN_IF_ERROR(keyring->Reload());
  // Later it may be emptied, to revoke the last client.
  if (keyring->current()->roster.size() == 0) {
    return Invalid(files.clients.named_by, ": ", files.clients.path,
                   " lists no client; `kjudge certs add` makes one");
  }
  return keyring;
}

absl::Status Keyring::Reload() {
  auto fresh = std::make_shared<Credentials>();
  KJ_RETURN_IF_ERROR(ReadOwnIdentity(files_, *fresh));
  const bool takes_certificates = !files_.client_authority.path.empty();
  if (takes_certificates) {
    const absl::StatusOr<CertificateFile> authority =
        ReadCertificates(files_.client_authority.path);
    KJ_RETURN_IF_ERROR(Located(authority.status(), files_.client_authority.named_by));
    fresh->client_authority = authority->pem;
  }
  absl::StatusOr<Roster> roster = Roster::Read(files_.clients.path, takes_certificates);
  KJ_RETURN_IF_ERROR(Located(roster.status(), files_.clients.named_by));
  fresh->roster = *std::move(roster);
  WarnOfExpiry(*fresh, files_.certificate.path);
  const std::lock_guard lock(mutex_);
  current_ = std::move(fresh);
  return absl::OkStatus();
}

std::shared_ptr<const Credentials> Keyring::current() const {
  const std::lock_guard lock(mutex_);
  return current_;
}

}  // namespace kjudge
