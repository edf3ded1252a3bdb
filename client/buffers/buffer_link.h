#pragma once

#include <chrono>
#include <memory>
#include <span>

#include "client/transport/connection.h"
#include "kjudge/v1/buffers.pb.h"

namespace kjudge {

// One connection of buffers.proto. One thread at a time may use it.
class BufferLink {
 public:
  using Deadline = std::chrono::steady_clock::time_point;

  virtual ~BufferLink() = default;

  // An error is the link's own, and ends it. The daemon's are in the reply.
  virtual absl::StatusOr<v1::BufferReply> Exchange(const v1::BufferRequest& request,
                                                   Deadline deadline,
                                                   std::span<const int> attached) = 0;
  virtual bool passes_descriptors() const = 0;
  // Whether it is already known to have ended.
  virtual bool IsOver() const = 0;
};

// Null when the daemon has no socket that this process can reach. The connection must outlive both.
std::unique_ptr<BufferLink> OpenSocketLink(Connection& connection);
std::unique_ptr<BufferLink> OpenStreamLink(Connection& connection);

}  // namespace kjudge
