#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>

#include "client/buffers/buffer_link.h"
#include "client/buffers/shared_memory.h"

namespace kjudge {

// A client's buffers, and its connection of buffers.proto. Shared buffers are shared when a request
// first needs them, and again on each new connection; those on devices end with theirs.
// Thread-safe; requests take turns.
class BufferChannel : public std::enable_shared_from_this<BufferChannel> {
 public:
  using Timeout = std::optional<std::chrono::milliseconds>;

  explicit BufferChannel(std::shared_ptr<Connection> connection)
      : connection_(std::move(connection)) {}

  absl::StatusOr<std::span<std::byte>> Allocate(int64_t bytes);
  void Free(const std::byte* start);

  // Nothing if a tensor is not in a shared buffer or the socket cannot be reached, and so the run
  // has to be copied. It fills in the extents of `request`.
  std::optional<absl::StatusOr<Candidate>> Run(v1::BufferRequest& request,
                                               std::span<const InputBuffer> inputs,
                                               OutputBuffer output, Timeout timeout);

  // These are in device_buffer.cc.
  absl::StatusOr<DeviceBuffer> Allocate(const std::string& device, int64_t bytes);
  absl::StatusOr<Candidate> Run(v1::BufferRequest& request,
                                std::span<const DeviceBuffer* const> inputs,
                                const DeviceBuffer& output, Timeout timeout);

 private:
  friend class DeviceBuffer;
  using Deadline = BufferLink::Deadline;
  using Extent = v1::BufferRequest::Extent;

  struct Buffer {
    SharedMemory memory;
    uint64_t handle = 0;  // 0 until it is shared on this connection.
  };

  static Deadline DeadlineAfter(Timeout timeout);
  absl::StatusOr<std::unique_lock<std::timed_mutex>> TakeTurn(Deadline deadline);
  Buffer* Holding(InputBuffer bytes);

  // The rest needs a turn.
  void Disconnect(absl::Status why);
  void Release(uint64_t handle);
  absl::Status Locate(InputBuffer bytes, Deadline deadline, Extent* extent);
  absl::StatusOr<v1::BufferReply> Exchange(const v1::BufferRequest& request, Deadline deadline,
                                           std::span<const int> attached = {});
  // For a request that has a worker write `output`, which is shared. None can once this returns.
  absl::StatusOr<v1::BufferReply> ExchangeInto(OutputBuffer output,
                                               const v1::BufferRequest& request, Deadline deadline);

  absl::Status Locate(const DeviceBuffer& buffer, int64_t offset, int64_t bytes,
                      Extent* extent) const;
  // One of `from` and `to` is empty.
  absl::Status Transfer(const DeviceBuffer& buffer, int64_t offset, InputBuffer from,
                        OutputBuffer to);
  absl::Status TransferPart(const Extent& part, InputBuffer from, OutputBuffer to);

  std::shared_ptr<Connection> connection_;
  std::mutex buffers_mutex_;  // Held briefly, so that copied runs never wait for a shared one.
  std::map<const std::byte*, Buffer> buffers_;
  std::timed_mutex turn_mutex_;  // For all below, for the handles, and to remove a buffer.
  std::unique_ptr<BufferLink> link_;
  uint64_t links_ended_ = 0;
  absl::Status last_end_;
  std::span<std::byte> staging_;  // A shared buffer that ordinary memory is moved through.
};

}  // namespace kjudge
