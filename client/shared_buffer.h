#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace kjudge {

class BufferChannel;

// Zeroed, page-aligned memory that the daemon's workers can map. A Run whose inputs and output all
// lie in its client's shared buffers copies nothing. It stays usable when the daemon restarts.
// Destroying it waits for a run of that kind that is under way. No worker writes a run's output
// after Run has returned, however it ended.
class SharedBuffer {
 public:
  std::span<std::byte> bytes() const { return {start_.get(), size_}; }

 private:
  friend class Client;

  struct Free {
    std::shared_ptr<BufferChannel> channel;
    void operator()(std::byte* start) const;
  };

  SharedBuffer(std::span<std::byte> bytes, std::shared_ptr<BufferChannel> channel)
      : start_(bytes.data(), Free{std::move(channel)}), size_(bytes.size()) {}

  std::unique_ptr<std::byte, Free> start_;
  size_t size_;
};

}  // namespace kjudge
