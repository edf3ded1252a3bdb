#include "server/running/uploaded_tensors.h"

#include "kernels/base/checked_math.h"
#include "kernels/base/host.h"
#include "kernels/base/mapping.h"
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
  KJ_ASSIGN_OR_RETURN(tensors->memory_, TensorFile::Create(bytes, budget));
  return tensors;
}

PlacedTensors UploadedTensors::Place() const {
  // Inputs are read-only, so that they are whole for the next candidate if one fails.
  worker::Region inputs;
  inputs.set_bytes(output_offset_);
  worker::Region output;
  output.set_offset(output_offset_);
  output.set_bytes(output_bytes_ + kOutputGuardBytes);
  output.set_writable(true);
  PlacedTensors placed;
  const int region = placed.AddRegion(inputs, memory_.file.get(), shared_from_this());
  for (const int64_t offset : input_offsets_) placed.AddInRegion(region, offset);
  placed.AddInRegion(placed.AddRegion(output, memory_.file.get(), nullptr), 0);
  placed.GuardOutput(kOutputGuardBytes);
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
    const ssize_t count = pwrite(memory_.file.get(), bytes.data(),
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
  if (pread(memory_.file.get(), into.data(), count, output_offset_ + offset) == count)
    return absl::OkStatus();
  return SystemError(absl::StatusCode::kInternal, "read the output");
}

}  // namespace kjudge
