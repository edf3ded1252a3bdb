#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "client/connection.h"
#include "kernels/core/file_descriptor.h"
#include "kernels/core/mapping.h"
#include "kjudge/v1/buffers.pb.h"

namespace kjudge {

// A client's shared buffers, and its connection to the socket of buffers.proto. Buffers are shared
// when a run first needs them, and again on each new connection. Thread-safe; runs take turns.
class BufferChannel {
 public:
  explicit BufferChannel(std::shared_ptr<Connection> connection);

  absl::StatusOr<std::span<std::byte>> Allocate(int64_t bytes);
  void Free(const std::byte* start);

  // Nothing if a tensor is not in a shared buffer or the socket cannot be reached, and so the run
  // has to be copied. It fills in the extents of `request`.
  std::optional<absl::StatusOr<Candidate>> Run(v1::BufferRequest& request,
                                               std::span<const InputBuffer> inputs,
                                               OutputBuffer output,
                                               std::optional<std::chrono::milliseconds> timeout);

 private:
  using Deadline = std::chrono::steady_clock::time_point;

  struct Buffer {
    FileDescriptor file;
    Mapping memory;
    uint64_t handle = 0;  // 0 until it is shared on this connection.
  };

  Buffer* Holding(InputBuffer bytes);
  bool Connect();
  void Disconnect();
  absl::Status Locate(InputBuffer bytes, Deadline deadline, v1::BufferRequest::Extent* extent);
  absl::StatusOr<Candidate> RunConnected(v1::BufferRequest& request,
                                         std::span<const InputBuffer> inputs, OutputBuffer output,
                                         Deadline deadline);
  absl::StatusOr<v1::BufferReply> Exchange(const v1::BufferRequest& request, Deadline deadline,
                                           std::span<const int> attached = {});

  std::shared_ptr<Connection> connection_;
  std::string path_;
  std::mutex buffers_mutex_;  // Held briefly, so that copied runs never wait for a shared one.
  std::map<const std::byte*, Buffer> buffers_;
  std::timed_mutex socket_mutex_;  // Also for the handles, and to remove a buffer.
  FileDescriptor socket_;
  std::vector<char> packet_;
};

}  // namespace kjudge
