#include "client/buffers/buffers.h"
#include "client/local/local_executor.h"
#include "kernels/base/limits.h"
#include "kernels/core/selection.h"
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
  for (size_t i = 0; i < problem_.inputs().size(); ++i) {
    input_bytes_.push_back(BufferBytes(problem_.inputs()[i]));
    inputs_on_host_ = inputs_on_host_ && CheckResidency(problem_, i, "").ok();
  }
  candidate_.verified = true;
}

LocalKernel::LocalKernel(LocalKernel&&) noexcept = default;
LocalKernel& LocalKernel::operator=(LocalKernel&&) noexcept = default;
LocalKernel::~LocalKernel() = default;

// Small kernels take tens of nanoseconds, so the full check runs only to word an error.
inline absl::Status LocalKernel::CheckTensors(std::span<const InputBuffer> inputs,
                                              OutputBuffer output, Starts& starts) const {
  bool fits = inputs.size() == input_bytes_.size() && output.size() >= output_bytes_;
  for (size_t i = 0; fits && i < inputs.size(); ++i) fits = inputs[i].size() >= input_bytes_[i];
  if (!fits) return CheckSizes(problem_, inputs, output);
  const auto out = reinterpret_cast<uintptr_t>(output.data());
  if (output_bytes_ > 0 && (out & (BytesOf(problem_.output().dtype) - 1)) != 0)
    return Invalid("the output is not aligned to its elements");
  for (size_t i = 0; i < inputs.size(); ++i) {
    starts[i] = inputs[i].data();
    const auto in = reinterpret_cast<uintptr_t>(starts[i]);
    if (std::max(in, out) < std::min(in + input_bytes_[i], out + output_bytes_))
      return Invalid("the output overlaps the buffer of operand ", i + 1);
  }
  return absl::OkStatus();
}

absl::Status LocalKernel::Run(std::span<const InputBuffer> inputs, OutputBuffer output) {
  if (!inputs_on_host_) return CheckBuffers(problem_, inputs, output);
  Starts starts;
  KJ_RETURN_IF_ERROR(CheckTensors(inputs, output, starts));
  if (output_bytes_ == 0) return absl::OkStatus();
  const std::span<const void* const> buffers(starts.data(), inputs.size());
  if (bound_ == nullptr) return RunReference(problem_, buffers, output.data());
  if (!check_run_) return bound_->RunFromHost(buffers, output.first(output_bytes_));
  const auto start = std::chrono::steady_clock::now();
  KJ_RETURN_IF_ERROR(bound_->RunFromHost(buffers, output.first(output_bytes_)));
  KJ_RETURN_IF_ERROR(check_run_(buffers, output.data(), std::chrono::steady_clock::now() - start));
  check_run_ = nullptr;
  return absl::OkStatus();
}

absl::Status LocalKernel::Enqueue(std::span<const InputBuffer> inputs, OutputBuffer output,
                                  void* stream) {
  if (device_->device_class().backend != "cuda") {
    return Error(absl::StatusCode::kFailedPrecondition, "only CUDA takes a caller's stream; on ",
                 device_->device_class().backend, ", use Run");
  }
  Starts starts;
  KJ_RETURN_IF_ERROR(CheckTensors(inputs, output, starts));
  // NOLINTNEXTLINE(performance-no-int-to-ptr): cudaStreamLegacy. Null would mean the device's own.
  if (stream == nullptr) stream = reinterpret_cast<void*>(1);
  return bound_->Run({starts.data(), inputs.size()}, output.data(), stream);
}

}  // namespace kjudge
