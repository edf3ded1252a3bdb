#pragma once

#include <httplib.h>

#include <chrono>
#include <deque>
#include <thread>

#include "kernels/base/file_descriptor.h"
#include "proto/transport/address.h"
#include "server/access/keyring.h"

namespace kjudge {

// httplib's server, with connections that a silent or slow peer cannot use against others. Its own
// share a few threads, have no limit of time or size, and hold up a shutdown. Here each has a
// thread and a few seconds for one request, and the oldest makes room for a new one.
class HttpServer final : public httplib::Server {
 public:
  // With a keyring it has TLS, under the latest certificate.
  explicit HttpServer(const Keyring* keyring) : keyring_(keyring) {}
  ~HttpServer() override;

  // Serves on threads of its own, and returns the port. Set the handlers first.
  absl::StatusOr<int> Start(const Address& address);

 private:
  struct Connection {
    ~Connection() { shutdown(socket.get(), SHUT_RDWR); }  // Which ends the thread.

    FileDescriptor socket;
    std::chrono::steady_clock::time_point deadline;
    std::jthread thread;
  };
  class AcceptingThread;

  bool process_and_close_socket(socket_t socket) override;
  void DropOldConnections();
  void Answer(int socket);

  const Keyring* keyring_;
  std::deque<Connection> connections_;  // Oldest first. Only `accepting_` changes it.
  std::jthread accepting_;
};

}  // namespace kjudge
