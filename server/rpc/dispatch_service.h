#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>

#include "server/daemon.h"

namespace kjudge {

// kjudge.v1.Dispatch. The daemon must outlive it.
std::unique_ptr<grpc::Service> MakeDispatchService(Daemon& daemon);

}  // namespace kjudge
