#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "kernels/base/file_descriptor.h"
#include "proto/transport/address.h"
#include "server/access/keyring.h"

namespace kjudge {

// Just enough HTTP for a scrape: one request a connection, within a few seconds. prometheus-cpp's
// own server will not do, since Debian 12's civetweb crashes on the first request over TLS.
class PageServer {
 public:
  struct Request {
    std::string method;
    std::string path;  // Without the query.
    std::string authorization;
  };
  // Returns the whole response. It runs on several threads.
  using Handler = std::function<std::string(const Request&)>;

  // With a keyring it has TLS, under the latest certificate.
  static absl::StatusOr<std::unique_ptr<PageServer>> Start(const Address& address,
                                                           const Keyring* keyring, Handler handler);
  ~PageServer();

  int port() const;

 private:
  PageServer(FileDescriptor listener, const Keyring* keyring, Handler handler);

  void AcceptUntilStopped() const;
  void Answer(int link) const;

  FileDescriptor listener_;
  FileDescriptor stopping_;  // Readable from then on.
  const Keyring* keyring_;
  Handler handler_;
  std::vector<std::jthread> threads_;
};

}  // namespace kjudge
