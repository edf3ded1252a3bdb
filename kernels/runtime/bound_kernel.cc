#include "kernels/runtime/bound_kernel.h"

#include <algorithm>
#include <cerrno>

#include "kernels/runtime/transfers.h"

namespace kjudge {
namespace {

// A CPU's library may say only that it failed, as libxsmm does when it has no room for its code.
// A GPU's driver names the lack of memory itself, and may leave anything in errno.
absl::StatusOr<Launch> PrepareLaunch(const Device& device, const Kernel& kernel,
                                     const CheckedProblem& problem) {
  errno = 0;
  absl::StatusOr<Launch> launch = kernel.prepare(problem);
  if (launch.ok() || errno != ENOMEM || device.has_own_memory()) return launch;
  return Error(absl::StatusCode::kResourceExhausted, "memory ran out: ", launch.status().message());
}

}  // namespace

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
  for (size_t i = 0; i < problem.inputs().size(); ++i) {
    Input& input = bound.inputs_.emplace_back();
    input.view = problem.inputs()[i];
    input.offset_bytes = input.view.offset * BytesOf(input.view.dtype);
    input.element_mask = BytesOf(input.view.dtype) - 1;
    input.copied = Contains(to_fix, i);
    if (input.copied) KJ_RETURN_IF_ERROR(bound.PrepareCopy(input, input.view));
  }
  for (const LayoutLimit& limit : kernel.info.layout_limits) {
    bound.inputs_[limit.input].alignment_mask |= limit.align_bytes - 1;
  }
  bound.pointers_.resize(bound.inputs_.size());
  KJ_ASSIGN_OR_RETURN(bound.launch_,
                      PrepareLaunch(device, kernel, WithFixedLayouts(kernel.info, problem)));
  return bound;
}

absl::Status BoundKernel::PrepareCopy(Input& input, const Operand& view) {
  if (ElementCount(view.shape) > 0) {
    KJ_ASSIGN_OR_RETURN(input.make_copy, device_->PrepareCopy(view));
  }
  KJ_ASSIGN_OR_RETURN(input.copy, device_->Allocate(DenseBytes(view)));
  copy_bytes_ += DenseBytes(view);
  return absl::OkStatus();
}

// A problem states alignment only by its offsets; the real buffer may have less. The launch was
// prepared for these strides, so the whole buffer moves, and not just the view.
absl::StatusOr<const void*> BoundKernel::Realign(Input& input, const void* buffer, void* stream) {
  if (input.copy == nullptr) {
    const DType dtype = input.view.dtype;
    Operand whole = Operand::Contiguous(dtype, {BufferBytes(input.view) / BytesOf(dtype)});
    whole.align_limit = static_cast<int>(BytesOf(dtype));
    KJ_RETURN_IF_ERROR(PrepareCopy(input, whole));
  }
  if (!input.make_copy) return input.copy.get();
  KJ_RETURN_IF_ERROR(input.make_copy({{&buffer, 1}, input.copy.get(), stream}));
  return input.copy.get() + input.offset_bytes;
}

absl::Status BoundKernel::FixLayouts(std::span<const void* const> buffers, void* stream) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    Input& input = inputs_[i];
    const void* first = static_cast<const std::byte*>(buffers[i]) + input.offset_bytes;
    const auto address = reinterpret_cast<uintptr_t>(first);
    if ((address & input.element_mask) != 0) {
      return Invalid("operand ", i + 1, " is not aligned to its ", input.element_mask + 1,
                     "-byte elements");
    }
    pointers_[i] = first;
    if (input.copied) {
      if (input.make_copy)
        KJ_RETURN_IF_ERROR(input.make_copy({{&first, 1}, input.copy.get(), stream}));
      pointers_[i] = input.copy.get();
    } else if ((address & input.alignment_mask) != 0) {
      KJ_ASSIGN_OR_RETURN(pointers_[i], Realign(input, buffers[i], stream));
    }
  }
  return absl::OkStatus();
}

absl::Status BoundKernel::LaunchFixed(void* output, void* stream) const {
  return launch_ ? launch_({.inputs = pointers_, .output = output, .stream = stream})
                 : absl::OkStatus();
}

absl::Status BoundKernel::Run(std::span<const void* const> buffers, void* output, void* stream) {
  KJ_RETURN_IF_ERROR(FixLayouts(buffers, stream));
  return LaunchFixed(output, stream);
}

absl::Status BoundKernel::RunFromHost(std::span<const void* const> buffers,
                                      std::span<std::byte> output) {
  if (!device_->has_own_memory() || !launch_) return Run(buffers, output.data());
  std::vector<UploadedView> uploads;
  std::vector<const void*> uploaded;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    KJ_ASSIGN_OR_RETURN(UploadedView upload,
                        UploadedView::Of(*device_, inputs_[i].view, buffers[i]));
    uploaded.push_back(uploads.emplace_back(std::move(upload)).buffer());
  }
  KJ_ASSIGN_OR_RETURN(const DeviceMemory result, device_->Allocate(std::ssize(output)));
  KJ_RETURN_IF_ERROR(Run(uploaded, result.get()));
  return device_->Download(result.get(), output);
}

bool BoundKernel::copies_inputs() const { return std::ranges::any_of(inputs_, &Input::copied); }

}  // namespace kjudge
