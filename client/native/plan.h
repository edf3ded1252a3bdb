#pragma once

#include <memory>
#include <span>
#include <vector>

#include "client/native/raise.h"
#include "kernels/base/limits.h"
#include "kernels/runtime/bound_kernel.h"

namespace kjudge {

// A linked kernel, set up for one problem. Its methods need the GIL, and threads may run it at
// once.
class LinkedPlan {
 public:
  // The address of each input's first element.
  using Firsts = std::span<const std::byte* const>;
  using Buffers = absl::InlinedVector<const void*, 4>;

  LinkedPlan(std::shared_ptr<const Device> device, Kernel kernel, CheckedProblem problem,
             BoundKernel bound);
  LinkedPlan(const LinkedPlan&) = delete;

  // Releases the GIL meanwhile. On a GPU it only queues the work, on the caller's stream.
  void Run(Firsts inputs, std::byte* output, uintptr_t stream);

  bool Overlaps(Firsts inputs, const std::byte* output) const;
  // Where the inputs' buffers start.
  Buffers BuffersOf(Firsts inputs) const;

  const Device& device() const { return *device_; }
  const Kernel& kernel() const { return kernel_; }
  const CheckedProblem& problem() const { return problem_; }

 private:
  std::shared_ptr<const Device> device_;
  Kernel kernel_;
  CheckedProblem problem_;
  absl::InlinedVector<int64_t, 4> offset_bytes_;
  absl::InlinedVector<int64_t, 4> buffer_bytes_;
  int64_t output_bytes_;
  std::vector<std::unique_ptr<BoundKernel>> idle_;
};

}  // namespace kjudge
