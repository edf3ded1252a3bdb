#include "client/native/plan.h"

#include <algorithm>

namespace kjudge {

LinkedPlan::LinkedPlan(std::shared_ptr<const Device> device, Kernel kernel, CheckedProblem problem,
                       BoundKernel bound)
    : device_(std::move(device)),
      kernel_(std::move(kernel)),
      problem_(std::move(problem)),
      output_bytes_(DenseBytes(problem_.output())) {
  for (const Operand& input : problem_.inputs()) {
    offset_bytes_.push_back(input.offset * BytesOf(input.dtype));
    buffer_bytes_.push_back(BufferBytes(input));
  }
  idle_.push_back(std::make_unique<BoundKernel>(std::move(bound)));
}

LinkedPlan::Buffers LinkedPlan::BuffersOf(Firsts inputs) const {
  if (inputs.size() != offset_bytes_.size())
    RaiseIfError(Invalid(problem_.op(), " needs ", offset_bytes_.size(), " tensors"));
  Buffers buffers;
  for (size_t i = 0; i < inputs.size(); ++i) buffers.push_back(inputs[i] - offset_bytes_[i]);
  return buffers;
}

bool LinkedPlan::Overlaps(Firsts inputs, const std::byte* output) const {
  const auto out = reinterpret_cast<intptr_t>(output);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const intptr_t in = reinterpret_cast<intptr_t>(inputs[i]) - offset_bytes_[i];
    if (std::max(in, out) < std::min(in + buffer_bytes_[i], out + output_bytes_)) return true;
  }
  return false;
}

void LinkedPlan::Run(Firsts inputs, std::byte* output, uintptr_t stream) {
  // Thousands of plans are kept, so one that copies a large input gives the memory back.
  constexpr int64_t kMostKeptBytes = 256 << 10;
  const Buffers buffers = BuffersOf(inputs);
  if (idle_.empty()) {
    idle_.push_back(std::make_unique<BoundKernel>(
        ValueOrRaise(BoundKernel::Bind(*device_, kernel_, problem_))));
  }
  std::unique_ptr<BoundKernel> bound = std::move(idle_.back());
  idle_.pop_back();
  const bool on_gpu = device_->has_own_memory();
  // NOLINTNEXTLINE(performance-no-int-to-ptr): 1 is cudaStreamLegacy, and null the device's own.
  void* queue = on_gpu ? reinterpret_cast<void*>(std::max<uintptr_t>(stream, 1)) : nullptr;
  RaiseIfError(WithoutGil([&] { return bound->Run(buffers, output, queue); }));
  if (on_gpu || bound->copy_bytes() <= kMostKeptBytes) idle_.push_back(std::move(bound));
}

}  // namespace kjudge
