#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>

#include "server/daemon/daemon.h"
#include "server/rpc/reception.h"

namespace kjudge {

// kjudge.v1.Dispatch. Both must outlive it.
std::unique_ptr<grpc::Service> MakeDispatchService(Daemon& daemon, Reception& reception);

}  // namespace kjudge
