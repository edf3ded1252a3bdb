#pragma once

#include <span>
#include <string>
#include <vector>

#include "kernels/core/file_descriptor.h"
#include "proto/worker_channel.h"
#include "server/memory_budget.h"

namespace kjudge {

// One Run's inputs and output, in memory that a worker can map. The daemon only copies in and
// out, so nothing that a worker does to that memory can make it fault.
class SharedTensors {
 public:
  // Reserves the memory first.
  static absl::StatusOr<SharedTensors> Create(const CheckedProblem& problem,
                                              std::vector<int64_t> buffer_bytes,
                                              MemoryBudget& budget);

  // Takes the next bytes of the input buffers.
  absl::Status Append(absl::string_view bytes);
  int64_t missing_bytes() const { return missing_bytes_; }

  absl::Status ReadOutput(int64_t offset, int64_t count, std::string& into) const;
  int64_t output_bytes() const { return layout_.output_bytes; }

  int fd() const { return file_.get(); }
  const std::vector<int64_t>& buffer_bytes() const { return buffer_bytes_; }

 private:
  SharedTensors(TensorLayout layout, std::vector<int64_t> buffer_bytes,
                MemoryBudget::Reservation reservation, FileDescriptor file);

  TensorLayout layout_;
  std::vector<int64_t> buffer_bytes_;
  MemoryBudget::Reservation reservation_;
  FileDescriptor file_;
  int64_t missing_bytes_;
  size_t input_ = 0;  // The one being filled.
  int64_t filled_ = 0;
};

}  // namespace kjudge
