#pragma once

#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "kernels/base/file_descriptor.h"
#include "server/running/buffer_session.h"

namespace kjudge {

// Serves buffers.proto on Unix sockets, with one thread for all connections. Destroying it closes
// them, and abandons their runs.
class BufferServer {
 public:
  static constexpr size_t kMaxConnections = 4096;
  // Each can have one run waiting, so this is a process's share of a device's queue.
  static constexpr int kMaxConnectionsOfProcess = DeviceQueue::kCapacity / 4;

  using Parts = BufferSession::Parts;

  // The caller must hold the claim on each path, since a socket that is there is replaced.
  static absl::StatusOr<std::unique_ptr<BufferServer>> Start(const Parts& parts,
                                                             const std::vector<std::string>& paths);
  ~BufferServer();

 private:
  class Session;

  explicit BufferServer(const Parts& parts);

  absl::Status Listen(const std::string& path);
  bool Watch(int fd) const;
  void Serve();
  void Accept(int listener);

  Parts parts_;
  FileDescriptor epoll_;
  FileDescriptor stop_event_;
  std::vector<std::string> paths_;
  std::vector<FileDescriptor> listeners_;
  std::map<int, std::unique_ptr<Session>> sessions_;
  std::thread thread_;
};

}  // namespace kjudge
