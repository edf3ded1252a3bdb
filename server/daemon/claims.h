#pragma once

#include <optional>
#include <string>

#include "kernels/base/file_descriptor.h"
#include "proto/transport/address.h"

namespace kjudge {

// Locks that keep a second daemon away for as long as the descriptor is open. The kernel releases
// them when a daemon is killed. A claim that another daemon holds is ALREADY_EXISTS.

// Creates the directory if need be.
absl::StatusOr<FileDescriptor> ClaimDataDirectory(const std::string& directory);

// gRPC would replace a socket that is in use, so that is checked here.
absl::StatusOr<FileDescriptor> ClaimAddress(const Address& address);

// A daemon that a client started also listens on this socket, in its data directory. Clients whose
// default address is another get a link to it.
inline constexpr const char* kInnerSocketName = "on-demand.sock";

// What a daemon that a client started writes in its lock files. Any other leaves them empty.
struct ClaimNote {
  int pid = 0;
  bool has_served = false;
};

std::optional<ClaimNote> NoteInDataDirectory(const std::string& directory);
void WriteNote(const FileDescriptor& claim, std::optional<ClaimNote> note);

}  // namespace kjudge
