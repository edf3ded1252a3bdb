#include "client/buffers.h"
#include "client/local/local_executor.h"
#include "kernels/core/limits.h"
#include "kernels/reference/reference.h"
#include "kernels/runtime/bound_kernel.h"

namespace kjudge {

LocalKernel::LocalKernel(std::shared_ptr<const Device> device, CheckedProblem problem,
                         Candidate candidate, std::unique_ptr<BoundKernel> bound)
    : device_(std::move(device)),
      problem_(std::move(problem)),
      candidate_(std::move(candidate)),
      bound_(std::move(bound)),
      output_bytes_(DenseBytes(problem_.output())) {
  for (const Operand& input : problem_.inputs())
    input_bytes_.push_back(input.device.empty() ? BufferBytes(input) : kUnbounded);
  candidate_.verified = true;
}

LocalKernel::LocalKernel(LocalKernel&&) noexcept = default;
LocalKernel& LocalKernel::operator=(LocalKernel&&) noexcept = default;
LocalKernel::~LocalKernel() = default;

// Small kernels take tens of nanoseconds, so the full check runs only to word an error.
bool LocalKernel::FitsQuickly(std::span<const InputBuffer> inputs, OutputBuffer output) const {
  bool fits = inputs.size() == input_bytes_.size() && output.size() >= output_bytes_;
  for (size_t i = 0; fits && i < inputs.size(); ++i) fits = inputs[i].size() >= input_bytes_[i];
  return fits;
}

absl::Status LocalKernel::Run(std::span<const InputBuffer> inputs, OutputBuffer output) {
  if (!FitsQuickly(inputs, output)) return CheckBuffers(problem_, inputs, output);
  if (output_bytes_ == 0) return absl::OkStatus();
  const auto out = reinterpret_cast<uintptr_t>(output.data());
  if ((out & (BytesOf(problem_.output().dtype) - 1)) != 0)
    return Invalid("the output is not aligned to its elements");
  std::array<const void*, kMaxOperands> buffers;
  for (size_t i = 0; i < inputs.size(); ++i) {
    buffers[i] = inputs[i].data();
    const auto in = reinterpret_cast<uintptr_t>(buffers[i]);
    if (input_bytes_[i] > 0 && in < out + output_bytes_ && out < in + input_bytes_[i]) {
      return Invalid("the output overlaps the buffer of operand ", i + 1);
    }
  }
  const std::span<const void* const> starts(buffers.data(), inputs.size());
  return bound_ != nullptr ? bound_->Run(starts, output.data())
                           : RunReference(problem_, starts, output.data());
}

}  // namespace kjudge
