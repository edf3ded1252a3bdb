#pragma once

#include <string>

#include "kernels/base/file_descriptor.h"
#include "proto/transport/address.h"

namespace kjudge {

// Locks that keep a second daemon away for as long as the descriptor is open. The kernel releases
// them when a daemon is killed.

// Creates the directory if need be.
absl::StatusOr<FileDescriptor> ClaimDataDirectory(const std::string& directory);

// gRPC would replace a socket that is in use, so that is checked here.
absl::StatusOr<FileDescriptor> ClaimAddress(const Address& address);

}  // namespace kjudge
