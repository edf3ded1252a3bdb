#include "kernels/runtime/bound_kernel.h"

#include <algorithm>
#include <cstring>

namespace kjudge {

absl::StatusOr<BoundKernel> BoundKernel::Bind(const Device& device, const Kernel& kernel,
                                              const CheckedProblem& problem) {
  if (kernel.info.id.op != problem.op() || kernel.info.id.dtypes != problem.dtypes()) {
    return Invalid(kernel.info.name, " is not a kernel for ", problem.op(), " ",
                   FormatDTypes(problem.dtypes()));
  }
  if (std::string reason; !WithinLimits(kernel.info, problem, &reason)) {
    return Invalid(kernel.info.name, " cannot take this problem: ", reason);
  }
  BoundKernel bound(device);
  if (ElementCount(problem.output().shape) == 0) return bound;

  const InputSet to_fix = InputsToFix(kernel.info, problem);
  std::vector<Operand> fixed = problem.inputs();
  for (size_t i = 0; i < fixed.size(); ++i) {
    Input& input = bound.inputs_.emplace_back();
    input.view = fixed[i];
    input.offset_bytes = input.view.offset * BytesOf(input.view.dtype);
    input.element_mask = BytesOf(input.view.dtype) - 1;
    input.copied = Contains(to_fix, i);
    if (!input.copied) continue;
    fixed[i] = Operand::Contiguous(input.view.dtype, input.view.shape);
    KJ_ASSIGN_OR_RETURN(input.copy, Mapping::Anonymous(DenseBytes(input.view)));
  }
  for (const LayoutLimit& limit : kernel.info.layout_limits) {
    bound.inputs_[limit.input].alignment_mask |= limit.align_bytes - 1;
  }
  bound.pointers_.resize(fixed.size());
  KJ_ASSIGN_OR_RETURN(bound.launch_, kernel.prepare(problem.WithInputs(std::move(fixed))));
  return bound;
}

// A problem states alignment only by its offsets; the real buffer may have less. The launch was
// prepared for these strides, so the whole buffer moves, and not just the view.
absl::StatusOr<const void*> BoundKernel::Realign(Input& input, const std::byte* first) {
  if (input.copy.size() == 0) {
    KJ_ASSIGN_OR_RETURN(input.copy, Mapping::Anonymous(BufferBytes(input.view)));
  }
  if (input.copy.size() == 0) return first;
  std::memcpy(input.copy.data(), first - input.offset_bytes, input.copy.size());
  return input.copy.data() + input.offset_bytes;
}

absl::Status BoundKernel::FixLayouts(std::span<const void* const> buffers) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    Input& input = inputs_[i];
    const std::byte* first = static_cast<const std::byte*>(buffers[i]) + input.offset_bytes;
    const auto address = reinterpret_cast<uintptr_t>(first);
    if ((address & input.element_mask) != 0) {
      return Invalid("operand ", i + 1, " is not aligned to its ", input.element_mask + 1,
                     "-byte elements");
    }
    pointers_[i] = first;
    if (input.copied) {
      device_->CopyToContiguous(input.view, first, input.copy.data());
      pointers_[i] = input.copy.data();
    } else if ((address & input.alignment_mask) != 0) {
      KJ_ASSIGN_OR_RETURN(pointers_[i], Realign(input, first));
    }
  }
  return absl::OkStatus();
}

absl::Status BoundKernel::LaunchFixed(void* output) const {
  return launch_ ? launch_({.inputs = pointers_, .output = output}) : absl::OkStatus();
}

absl::Status BoundKernel::Run(std::span<const void* const> buffers, void* output) {
  KJ_RETURN_IF_ERROR(FixLayouts(buffers));
  return LaunchFixed(output);
}

bool BoundKernel::copies_inputs() const { return std::ranges::any_of(inputs_, &Input::copied); }

}  // namespace kjudge
