#pragma once

#include <string>

#include "client/client.h"

namespace kjudge {

// What a client trusts and shows on a HOST:PORT. The first three are PEM.
struct ClientCredentials {
  // Reads and checks the files that the options or the environment name. No error quotes a secret.
  static absl::StatusOr<ClientCredentials> Read(const ClientOptions& options);

  // So a token is never sent in the clear.
  bool uses_tls() const { return !authority.empty() || !certificate.empty() || !token.empty(); }

  std::string authority;  // Empty trusts the system's.
  std::string certificate;
  std::string key;
  std::string token;
};

}  // namespace kjudge
