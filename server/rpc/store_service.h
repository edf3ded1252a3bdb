#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>

#include "server/daemon/daemon.h"
#include "server/rpc/reception.h"

namespace kjudge {

std::unique_ptr<grpc::Service> MakeStoreService(Daemon& daemon, Reception& reception);

}  // namespace kjudge
