#pragma once

#include <map>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "kernels/core/file_descriptor.h"
#include "kernels/judge/scratch.h"
#include "kernels/runtime/bound_kernel.h"
#include "kjudge/worker/worker.pb.h"

namespace kjudge {

// Runs kernels on callers' tensors. It keeps the mappings of shared buffers, and kernels that are
// prepared for a problem, so that a repeated run costs only its launch.
class RunHandler {
 public:
  explicit RunHandler(const Device& device) : device_(device) {}

  // A null kernel is the reference.
  absl::StatusOr<Verdict> Run(const Kernel* kernel, const CheckedProblem& problem,
                              const worker::Tensors& tensors,
                              std::span<const FileDescriptor> files);
  void Forget(uint64_t buffer);

 private:
  absl::StatusOr<std::byte*> Map(const worker::Tensors::Region& region, int file, bool writable,
                                 std::vector<Mapping>& for_this_run);
  absl::Status Launch(const Kernel& kernel, const CheckedProblem& problem,
                      std::span<const void* const> inputs, void* output);

  const Device& device_;
  std::map<std::pair<uint64_t, bool>, Mapping> kept_;  // By buffer, and whether it is writable.
  absl::flat_hash_map<std::pair<const Kernel*, std::string>, BoundKernel> prepared_;
};

}  // namespace kjudge
