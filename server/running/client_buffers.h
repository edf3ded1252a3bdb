#pragma once

#include <map>
#include <memory>

#include "kernels/core/file_descriptor.h"
#include "kjudge/v1/buffers.pb.h"
#include "server/running/runner.h"

namespace kjudge {

// The memfds that one connection has shared. The daemon never maps them: it checks them, and hands
// them to workers. Each is freed when it is released or this is destroyed, and no run uses it.
class ClientBuffers {
 public:
  ClientBuffers(const Devices& devices, MemoryBudget& memory)
      : devices_(devices), memory_(memory) {}

  // Returns its handle.
  absl::StatusOr<uint64_t> Share(FileDescriptor file, int64_t bytes);
  absl::Status Release(uint64_t handle);

  // Checks that each tensor lies inside its buffer, and that the output can be written.
  absl::StatusOr<PlacedTensors> Place(const CheckedProblem& problem,
                                      const v1::BufferRequest::Run& run) const;

 private:
  struct Buffer;
  using BufferPtr = std::shared_ptr<const Buffer>;

  absl::StatusOr<BufferPtr> Find(uint64_t handle) const;
  absl::StatusOr<BufferPtr> Locate(const v1::BufferRequest::Extent& extent,
                                   const Operand& view) const;

  const Devices& devices_;
  MemoryBudget& memory_;
  std::map<uint64_t, BufferPtr> buffers_;
};

}  // namespace kjudge
