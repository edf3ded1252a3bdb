#include "server/running/uploaded_tensors.h"

#include <sys/mman.h>

#include "kernels/core/checked_math.h"
#include "kernels/core/host.h"
#include "kernels/core/mapping.h"
#include "kernels/core/selection.h"

namespace kjudge {
namespace {

constexpr int64_t kOutputGuardBytes = 4096;

}  // namespace

UploadedTensors::UploadedTensors(const CheckedProblem& problem, std::vector<int64_t> buffer_bytes)
    : buffer_bytes_(std::move(buffer_bytes)), output_bytes_(DenseBytes(problem.output())) {
  int64_t end = 0;
  for (const int64_t bytes : buffer_bytes_) {
    input_offsets_.push_back(end);
    end = RoundUp(end + bytes, kFullAlignment);
    missing_bytes_ += bytes;
  }
  output_offset_ = RoundUp(end, Mapping::PageBytes());
}

absl::StatusOr<std::shared_ptr<UploadedTensors>> UploadedTensors::Create(
    const CheckedProblem& problem, std::vector<int64_t> buffer_bytes, MemoryBudget& budget) {
  KJ_RETURN_IF_ERROR(CheckHostBuffers(problem, buffer_bytes));
  std::shared_ptr<UploadedTensors> tensors(new UploadedTensors(problem, std::move(buffer_bytes)));
  const int64_t bytes = tensors->output_offset_ + tensors->output_bytes_ + kOutputGuardBytes;
  KJ_ASSIGN_OR_RETURN(tensors->reservation_, budget.Reserve(bytes));
  tensors->file_ = FileDescriptor(memfd_create("kjudge-tensors", MFD_CLOEXEC));
  if (!tensors->file_ || ftruncate(tensors->file_.get(), bytes) != 0) {
    return SystemError(absl::StatusCode::kResourceExhausted, "make shared memory for the tensors");
  }
  return tensors;
}

PlacedTensors UploadedTensors::Place() const {
  PlacedTensors placed{.descriptors = {file_.get(), file_.get()}, .owners = {shared_from_this()}};
  placed.layout.add_regions()->set_bytes(output_offset_);
  worker::Tensors::Region* output = placed.layout.add_regions();
  output->set_offset(output_offset_);
  output->set_bytes(output_bytes_ + kOutputGuardBytes);
  for (const int64_t offset : input_offsets_) placed.layout.add_inputs()->set_offset(offset);
  placed.layout.set_guard_bytes(kOutputGuardBytes);
  return placed;
}

absl::Status UploadedTensors::Append(absl::string_view bytes) {
  if (std::ssize(bytes) > missing_bytes_) {
    return Invalid("got ", std::ssize(bytes) - missing_bytes_, " bytes more than the buffers hold");
  }
  while (!bytes.empty()) {
    if (filled_ == buffer_bytes_[input_]) {
      ++input_;
      filled_ = 0;
      continue;
    }
    const ssize_t count = pwrite(file_.get(), bytes.data(),
                                 std::min(std::ssize(bytes), buffer_bytes_[input_] - filled_),
                                 input_offsets_[input_] + filled_);
    if (count <= 0) return SystemError(absl::StatusCode::kResourceExhausted, "hold the tensors");
    bytes.remove_prefix(count);
    filled_ += count;
    missing_bytes_ -= count;
  }
  return absl::OkStatus();
}

absl::Status UploadedTensors::ReadOutput(int64_t offset, int64_t count, std::string& into) const {
  into.resize(count);
  if (pread(file_.get(), into.data(), count, output_offset_ + offset) == count)
    return absl::OkStatus();
  return SystemError(absl::StatusCode::kInternal, "read the output");
}

}  // namespace kjudge
