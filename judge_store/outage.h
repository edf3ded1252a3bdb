#pragma once

#include "absl/strings/cord.h"
#include "kernels/base/status.h"

namespace kjudge {

// UNAVAILABLE with the detail by which clients tell a database that is away from a daemon that is.
// `Located` would drop the detail.
inline absl::Status StoreOutageError(absl::string_view cause) {
  absl::Status status = Error(absl::StatusCode::kUnavailable, "the store is unavailable: ", cause);
  status.SetPayload("type.googleapis.com/kjudge.v1.StoreOutage", absl::Cord());
  return status;
}

}  // namespace kjudge
