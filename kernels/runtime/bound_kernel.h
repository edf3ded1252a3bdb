#pragma once

#include <span>
#include <vector>

#include "kernels/core/mapping.h"
#include "kernels/runtime/device.h"

namespace kjudge {

// A kernel ready for one problem, with the copies that fix its inputs' layouts.
// One thread at a time may use it. The device must outlive it.
class BoundKernel {
 public:
  static absl::StatusOr<BoundKernel> Bind(const Device& device, const Kernel& kernel,
                                          const CheckedProblem& problem);

  // `buffers` are the starts of the inputs' buffers, before their offsets.
  absl::Status Run(std::span<const void* const> buffers, void* output);

  // The two halves of Run, so that the Judge can time them apart.
  absl::Status FixLayouts(std::span<const void* const> buffers);
  absl::Status LaunchFixed(void* output) const;
  bool copies_inputs() const;

 private:
  struct Input {
    Operand view;
    int64_t offset_bytes = 0;
    uintptr_t element_mask = 0;    // Address bits that must be 0 for any kernel.
    uintptr_t alignment_mask = 0;  // Those that must be 0 for this one.
    bool copied = false;
    Mapping copy;
  };

  explicit BoundKernel(const Device& device) : device_(&device) {}

  static absl::StatusOr<const void*> Realign(Input& input, const std::byte* first);

  const Device* device_;
  Launch launch_;  // Empty when the output is.
  std::vector<Input> inputs_;
  std::vector<const void*> pointers_;
};

}  // namespace kjudge
