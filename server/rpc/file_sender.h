#pragma once

#include <fstream>
#include <functional>

#include "kjudge/v1/store.pb.h"
#include "server/exchange/archive.h"
#include "server/rpc/reception.h"

namespace kjudge {

// Has the file made on the pool, and sends it in parts.
grpc::ServerWriteReactor<v1::FilePart>* SendFile(
    Reception& reception, grpc::CallbackServerContext* context, TaskPool& pool,
    const std::function<absl::StatusOr<std::fstream>(Archive::Stop)>& make);

}  // namespace kjudge
