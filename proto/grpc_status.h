#pragma once

#include <grpcpp/support/status.h>

#include <string>

#include "absl/status/status.h"

namespace kjudge {

inline grpc::Status ToGrpc(const absl::Status& status) {
  // A message travels in a header, and gRPC drops the whole reply if its headers pass 8 KiB.
  constexpr size_t kLongest = 2000;
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message().substr(0, kLongest))};
}

inline absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

}  // namespace kjudge
