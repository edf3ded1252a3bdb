#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "kernels/base/file_descriptor.h"
#include "kjudge/v1/buffers.pb.h"
#include "server/devices/device_set.h"
#include "server/running/placed_tensors.h"

namespace kjudge {

// One connection's handles: the memfds that it has shared, and its buffers on devices. The daemon
// maps neither: it checks their use, and tells workers. Each is freed when it is released or this
// is destroyed, and no run uses it. Thread-safe.
class ClientBuffers {
 public:
  // A checked write or read of a device's buffer.
  struct Movement {
    std::shared_ptr<const HeldBuffer> held;
    worker::Request::Transfer request;
    std::vector<int> descriptors;
    std::shared_ptr<const void> owner;  // It keeps those open.
  };

  ClientBuffers(const Devices& devices, MemoryBudget& memory)
      : devices_(devices), memory_(memory) {}

  // Both return a handle. Allocate is for a task on the device's queue.
  absl::StatusOr<uint64_t> Share(FileDescriptor file, int64_t bytes);
  absl::StatusOr<uint64_t> Allocate(ManagedDevice& device, int64_t bytes);
  absl::Status Release(uint64_t handle);

  // Checks that each tensor lies inside its buffer, and that the output can be written.
  absl::StatusOr<PlacedTensors> Place(const CheckedProblem& problem,
                                      const v1::BufferRequest::Run& run) const;
  absl::StatusOr<Movement> PlanTransfer(const v1::BufferRequest::Transfer& transfer,
                                        bool to_device) const;

 private:
  struct Memfd;
  // One of the two.
  struct Buffer {
    std::shared_ptr<const Memfd> shared;
    std::shared_ptr<const HeldBuffer> held;

    bool IsSameMemory(const Buffer& other) const;
    void AddTo(PlacedTensors& placed, int64_t offset, int64_t bytes, bool writable) const;
  };

  absl::StatusOr<Buffer> Find(uint64_t handle) const;
  absl::StatusOr<Buffer> Locate(const v1::BufferRequest::Extent& extent) const;
  absl::StatusOr<Buffer> Locate(const v1::BufferRequest::Extent& extent, const Operand& view) const;

  const Devices& devices_;
  MemoryBudget& memory_;
  mutable std::mutex mutex_;
  std::map<uint64_t, std::shared_ptr<const Memfd>> shared_;
  std::map<uint64_t, std::shared_ptr<const HeldBuffer>> held_;
  std::map<uint64_t, MemoryBudget::Reservation> device_shares_;  // Of those.
};

}  // namespace kjudge
