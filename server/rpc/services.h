#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>

#include "server/daemon/daemon.h"
#include "server/rpc/reception.h"

namespace kjudge {

// The services of kjudge.v1. The daemon and the reception must outlive them.
std::unique_ptr<grpc::Service> MakeDispatchService(Daemon& daemon, Reception& reception);
std::unique_ptr<grpc::Service> MakeInventoryService(Daemon& daemon, Reception& reception);
std::unique_ptr<grpc::Service> MakeStoreService(Daemon& daemon, Reception& reception);
std::unique_ptr<grpc::Service> MakeUsageService(Daemon& daemon, Reception& reception);

}  // namespace kjudge
