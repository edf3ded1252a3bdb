#pragma once

#include <grpcpp/support/server_interceptor.h>

#include <memory>

#include "server/rpc/gate.h"

namespace kjudge {

// For the calls of every service: logs an admin's, has the gate follow streams, and keeps metrics.
// It leaves Rank and Echo alone, since an intercepted call takes extra turns through gRPC's queue.
std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface> ObserveCalls(
    std::shared_ptr<Gate> gate);

}  // namespace kjudge
