#pragma once

#include <span>
#include <vector>

#include "kernels/base/file_descriptor.h"
#include "kernels/base/mapping.h"

namespace kjudge {

// A mapped memfd, of which parts can be taken back from the processes that share it.
class SharedMemory {
 public:
  static absl::StatusOr<SharedMemory> Create(int64_t bytes);

  std::span<std::byte> bytes() const { return memory_.bytes(); }
  int file() const { return file_.get(); }
  // Whether these bytes are here, and are still the file's.
  bool Shares(std::span<const std::byte> part) const;

  // From now on no other process can change `part`. It keeps its address and its values, and
  // other threads may go on using the rest. The whole moves to a new file, to be shared again.
  absl::Status Withdraw(std::span<std::byte> part);

 private:
  absl::Status MoveToNewFile();

  FileDescriptor file_;
  Mapping memory_;
  std::vector<bool> private_pages_;  // Empty while there are none.
};

}  // namespace kjudge
