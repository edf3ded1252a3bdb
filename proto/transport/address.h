#pragma once

#include <string>
#include <vector>

#include "kernels/base/status.h"

namespace kjudge {

// Where a daemon listens: a Unix socket, or a host and port.
struct Address {
  std::string path;  // Absolute; empty for TCP.
  std::string host;  // Without brackets.
  int port = 0;
  bool written_as_localhost = false;  // Then that is the name that a certificate must have.

  // "unix:PATH", a path with a slash in it, or "HOST:PORT".
  static absl::StatusOr<Address> Parse(absl::string_view text);
  // Addresses with commas between them. A comma inside a path stays there, unless what follows it
  // is HOST:PORT or starts with "unix:", "/" or ".".
  static absl::StatusOr<std::vector<Address>> ParseList(absl::string_view text);

  // Whether it is TCP that only this machine can reach. A name is not looked up, so it is not.
  bool IsLoopback() const;

  // Whether a program, frozen or not, listens on this Unix socket. It does not wait.
  bool IsListening() const;

  // The name or number that the daemon's certificate must be for.
  std::string CertifiedName() const { return written_as_localhost ? "localhost" : host; }

  std::string ToString() const;
  std::string ToGrpcTarget() const;
  // The socket of buffers.proto. Empty for TCP, and when the path would be too long.
  std::string BufferSocketPath() const;
};

// Where a daemon and its clients find each other without flags: under $XDG_RUNTIME_DIR if that can
// be written, else in a directory of this user's in /tmp. PERMISSION_DENIED if someone else made
// that directory.
absl::StatusOr<Address> DefaultAddress();

}  // namespace kjudge
