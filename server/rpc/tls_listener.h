#pragma once

#include <grpcpp/security/server_credentials.h>

#include <memory>

#include "server/rpc/gate.h"

namespace kjudge {

// For ports whose every call passes the gate, and whose handshakes use its keyring's latest files.
std::shared_ptr<grpc::ServerCredentials> GatedTls(std::shared_ptr<Gate> gate);

}  // namespace kjudge
