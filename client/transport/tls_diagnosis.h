#pragma once

#include "client/transport/credentials.h"
#include "proto/transport/address.h"

namespace kjudge {

// gRPC reports a failed handshake as it does an absent daemon, so this makes one of its own.
// UNAUTHENTICATED names what is wrong; OK means that TLS is not to blame. It sends no token.
absl::Status DiagnoseTls(const Address& address, const ClientCredentials& credentials);

}  // namespace kjudge
