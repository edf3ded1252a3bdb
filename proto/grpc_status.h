#pragma once

#include <grpcpp/support/status.h>

#include <string>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "kernels/base/terminal.h"
#include "kjudge/v1/dispatch.pb.h"

namespace kjudge {

// A status's payloads travel as its details.

inline grpc::Status ToGrpc(const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  v1::StatusDetails rich;
  status.ForEachPayload([&rich](absl::string_view type_url, const absl::Cord& value) {
    v1::StatusDetails::Detail* detail = rich.add_details();
    detail->set_type_url(std::string(type_url));
    detail->set_value(std::string(value));
  });
  // A message travels in a header, twice if there are details, and gRPC drops the whole reply if
  // its headers pass 8 KiB.
  const size_t longest = rich.details().empty() ? 2000 : 1000;
  rich.set_code(static_cast<int>(status.code()));
  rich.set_message(PrintableWithin(status.message(), longest));
  return {static_cast<grpc::StatusCode>(status.code()), rich.message(),
          rich.details().empty() ? "" : rich.SerializeAsString()};
}

inline absl::Status FromGrpc(const grpc::Status& status) {
  if (status.ok()) return absl::OkStatus();
  absl::Status converted(static_cast<absl::StatusCode>(status.error_code()),
                         PrintableLines(status.error_message()));
  if (v1::StatusDetails rich; rich.ParseFromString(status.error_details())) {
    for (const v1::StatusDetails::Detail& detail : rich.details())
      converted.SetPayload(detail.type_url(), absl::Cord(detail.value()));
  }
  return converted;
}

template <typename Detail>
bool HasDetail(const absl::Status& status) {
  return status.GetPayload("type.googleapis.com/" + Detail::descriptor()->full_name()).has_value();
}

}  // namespace kjudge
