#include "client/transport/credentials.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "proto/transport/pem.h"

namespace kjudge {
namespace {

struct IdentitySettings {
  std::string certificate_path;
  std::string key_path;
  std::string token_path;
  std::string token;
};

// All from one place, or a token in the environment would outrank a certificate in the options.
IdentitySettings IdentityIn(const ClientOptions& options) {
  if (!options.tls_cert.empty() || !options.tls_key.empty() || !options.token_file.empty())
    return {options.tls_cert, options.tls_key, options.token_file, ""};
  return {Environment("KJUDGE_TLS_CERT"), Environment("KJUDGE_TLS_KEY"),
          Environment("KJUDGE_TOKEN_FILE"), Environment("KJUDGE_TOKEN")};
}

absl::StatusOr<std::string> TokenOf(const IdentitySettings& identity) {
  constexpr size_t kLongest = 4096;
  std::string text = identity.token;
  if (!identity.token_path.empty()) {
    KJ_ASSIGN_OR_RETURN(text, ReadSecretFile(identity.token_path));
  } else if (text.empty()) {
    return "";
  }
  absl::StripAsciiWhitespace(&text);
  if (!text.empty() && text.size() <= kLongest && std::ranges::all_of(text, absl::ascii_isgraph))
    return text;
  return Invalid(identity.token_path.empty() ? "KJUDGE_TOKEN" : identity.token_path,
                 " must hold one word of printable ASCII, of at most ", kLongest, " bytes");
}

}  // namespace

absl::StatusOr<ClientCredentials> ClientCredentials::Read(const ClientOptions& options) {
  ClientCredentials credentials;
  const std::string authority =
      options.tls_ca.empty() ? Environment("KJUDGE_TLS_CA") : options.tls_ca;
  if (!authority.empty()) {
    const absl::StatusOr<CertificateFile> file = ReadCertificates(authority);
    KJ_RETURN_IF_ERROR(Located(file.status(), "the certificate authority"));
    credentials.authority = file->pem;
  }
  const IdentitySettings identity = IdentityIn(options);
  if (identity.certificate_path.empty() != identity.key_path.empty())
    return Invalid("a client's certificate and its key go together, and only one is named");
  if (!identity.certificate_path.empty()) {
    const absl::StatusOr<KeyPair> pair = ReadKeyPair(identity.certificate_path, identity.key_path);
    KJ_RETURN_IF_ERROR(Located(pair.status(), "the client's certificate"));
    KJ_RETURN_IF_ERROR(CheckInDate(*pair, identity.certificate_path));
    credentials.certificate = pair->chain.pem;
    credentials.key = pair->key_pem;
  }
  const absl::StatusOr<std::string> token = TokenOf(identity);
  KJ_RETURN_IF_ERROR(Located(token.status(), "the token"));
  credentials.token = *token;
  return credentials;
}

}  // namespace kjudge
