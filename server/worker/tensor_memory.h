#pragma once

#include <map>
#include <span>
#include <vector>

#include "kernels/base/file_descriptor.h"
#include "kernels/base/mapping.h"
#include "kernels/runtime/device.h"
#include "kjudge/worker/worker.pb.h"
#include "server/worker/banded_memory.h"

namespace kjudge {

// Callers' memory as a worker sees it: the mappings of their shared buffers, and the device memory
// that it holds for them. The daemon has checked every offset and size.
class TensorMemory {
 public:
  explicit TensorMemory(const Device& device) : device_(device) {}

  // A region that is not to be kept is added to `for_now`.
  absl::StatusOr<std::byte*> Map(const worker::Region& region, int file,
                                 std::vector<Mapping>& for_now);

  absl::Status Allocate(const worker::Request::Allocate& request);
  absl::StatusOr<const BandedMemory*> Held(uint64_t buffer) const;
  absl::Status Transfer(const worker::Request::Transfer& request,
                        std::span<const FileDescriptor> files, worker::Reply& reply);
  void Forget(uint64_t buffer);

  int64_t held_bytes() const { return held_bytes_; }

 private:
  absl::Status Zero(const BandedMemory& memory);

  const Device& device_;
  std::map<std::pair<uint64_t, bool>, Mapping> kept_;  // By buffer, and whether it is writable.
  std::map<uint64_t, BandedMemory> held_;
  int64_t held_bytes_ = 0;
  uint64_t allocations_ = 0;
  DeviceMemory zero_;  // One word.
};

absl::Status CheckDescriptors(std::span<const FileDescriptor> files, int expected);

}  // namespace kjudge
