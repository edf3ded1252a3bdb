#pragma once

#include <chrono>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "kernels/judge/scratch.h"
#include "kernels/runtime/bound_kernel.h"
#include "server/worker/tensor_memory.h"

namespace kjudge {

// Runs kernels on callers' tensors. It keeps kernels that are prepared for a problem, so that a
// repeated run costs only its launch.
class RunHandler {
 public:
  RunHandler(const Device& device, TensorMemory& memory) : device_(device), memory_(memory) {}

  // A null kernel is the reference, for a device that works in host memory.
  absl::StatusOr<Verdict> Run(const Kernel* kernel, const CheckedProblem& problem,
                              const worker::Tensors& tensors,
                              std::span<const FileDescriptor> files);

 private:
  using Key = std::pair<const Kernel*, std::string>;  // With a problem's spelling.

  // Undoes writes on either side of an output that is held on the device, and blames them.
  absl::StatusOr<Verdict> RunGuarded(const CheckedProblem& problem,
                                     const worker::Tensors::Place& output,
                                     absl::FunctionRef<absl::StatusOr<Verdict>()> run) const;
  absl::StatusOr<Verdict> RunInPlace(const Key& key, const CheckedProblem& problem,
                                     const worker::Tensors& tensors,
                                     std::span<const void* const> inputs, std::byte* output);
  // With copies on the device of the tensors that are in regions.
  absl::StatusOr<Verdict> RunOnCopies(const Key& key, const CheckedProblem& problem,
                                      const worker::Tensors& tensors,
                                      std::vector<const void*> inputs, std::byte* output);
  // Fetches the tensors that are held on the device, if that is cheap enough.
  absl::StatusOr<Verdict> CheckRun(const Kernel& kernel, const CheckedProblem& problem,
                                   const worker::Tensors& tensors, std::vector<const void*> inputs,
                                   const void* output, std::chrono::nanoseconds run_time) const;
  absl::Status Launch(const Key& key, const CheckedProblem& problem,
                      std::span<const void* const> inputs, void* output);

  const Device& device_;
  TensorMemory& memory_;
  absl::flat_hash_map<Key, BoundKernel> prepared_;
  absl::flat_hash_set<Key> checked_;
};

}  // namespace kjudge
