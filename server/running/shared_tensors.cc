#include "server/running/shared_tensors.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <numeric>

#include "kernels/core/host.h"

namespace kjudge {

SharedTensors::SharedTensors(TensorLayout layout, std::vector<int64_t> buffer_bytes,
                             MemoryBudget::Reservation reservation, FileDescriptor file)
    : layout_(std::move(layout)),
      buffer_bytes_(std::move(buffer_bytes)),
      reservation_(std::move(reservation)),
      file_(std::move(file)),
      missing_bytes_(std::accumulate(buffer_bytes_.begin(), buffer_bytes_.end(), int64_t{0})) {}

absl::StatusOr<SharedTensors> SharedTensors::Create(const CheckedProblem& problem,
                                                    std::vector<int64_t> buffer_bytes,
                                                    MemoryBudget& budget) {
  TensorLayout layout(problem, buffer_bytes);
  KJ_ASSIGN_OR_RETURN(MemoryBudget::Reservation reservation, budget.Reserve(layout.total_bytes()));
  FileDescriptor file(memfd_create("kjudge-tensors", MFD_CLOEXEC));
  if (!file || ftruncate(file.get(), layout.total_bytes()) != 0) {
    return SystemError(absl::StatusCode::kResourceExhausted, "make shared memory for the tensors");
  }
  return SharedTensors(std::move(layout), std::move(buffer_bytes), std::move(reservation),
                       std::move(file));
}

absl::Status SharedTensors::Append(absl::string_view bytes) {
  if (std::ssize(bytes) > missing_bytes_) {
    return Invalid("got ", std::ssize(bytes) - missing_bytes_, " bytes more than the buffers hold");
  }
  while (!bytes.empty()) {
    if (filled_ == buffer_bytes_[input_]) {
      ++input_;
      filled_ = 0;
      continue;
    }
    const ssize_t count =
        pwrite(fd(), bytes.data(), std::min(std::ssize(bytes), buffer_bytes_[input_] - filled_),
               layout_.input_offsets[input_] + filled_);
    if (count <= 0) return SystemError(absl::StatusCode::kResourceExhausted, "hold the tensors");
    bytes.remove_prefix(count);
    filled_ += count;
    missing_bytes_ -= count;
  }
  return absl::OkStatus();
}

absl::Status SharedTensors::ReadOutput(int64_t offset, int64_t count, std::string& into) const {
  into.resize(count);
  if (pread(fd(), into.data(), count, layout_.output_offset + offset) == count)
    return absl::OkStatus();
  return SystemError(absl::StatusCode::kInternal, "read the output");
}

}  // namespace kjudge
