#pragma once

#include <functional>
#include <span>
#include <vector>

#include "kernels/core/kernel_info.h"

namespace kjudge {

struct KernelArguments {
  std::span<const void* const> inputs;  // Each points at its view's first element.
  void* output = nullptr;               // Contiguous, and never empty.
};

// A kernel set up for one problem.
using Launch = std::function<absl::Status(const KernelArguments&)>;

struct Kernel {
  KernelInfo info;
  // Gets only problems within the kernel's limits, with their layouts already fixed. Work that
  // depends on the problem alone, such as generating code, belongs here and not in the launch.
  std::function<absl::StatusOr<Launch>(const CheckedProblem&)> prepare;
};

// The kernels of one device, in the order that breaks ties.
class Registry {
 public:
  void Add(Kernel kernel) { kernels_.push_back(std::move(kernel)); }

  const std::vector<Kernel>& kernels() const { return kernels_; }

  // Null when this build does not have that revision.
  const Kernel* Find(const ImplId& id) const {
    for (const Kernel& kernel : kernels_) {
      const ImplId& own = kernel.info.id;
      if (own.kernel_revision_hash == id.kernel_revision_hash && own == id) return &kernel;
    }
    return nullptr;
  }

 private:
  std::vector<Kernel> kernels_;
};

}  // namespace kjudge
