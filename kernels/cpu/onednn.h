#pragma once

#include <omp.h>

#include <oneapi/dnnl/dnnl.hpp>

#include "kernels/cpu/workspace.h"
#include "kernels/runtime/kernel.h"
#include "kernels/runtime/variant.h"

namespace kjudge {

inline Origin OneDnnOrigin(uint64_t source_hash) {
  const dnnl_version_t& version = *dnnl_version();
  return {"onednn", source_hash,
          absl::StrCat(version.major, ".", version.minor, ".", version.patch)};
}

inline absl::Status StatusOf(const dnnl::error& error) {
  return {error.status == dnnl_out_of_memory ? absl::StatusCode::kResourceExhausted
                                             : absl::StatusCode::kUnimplemented,
          error.what()};
}

// oneDNN takes its thread count from OpenMP. A client gets its own setting back.
class OneDnnThreads {
 public:
  explicit OneDnnThreads(int threads) { omp_set_num_threads(threads); }
  OneDnnThreads(const OneDnnThreads&) = delete;
  OneDnnThreads& operator=(const OneDnnThreads&) = delete;
  ~OneDnnThreads() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

inline constexpr int64_t kOneDnnWorkspaceBytes = 256 << 20;

// So that threads may run plans at once.
inline dnnl::primitive_attr WithOwnScratch() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

// For a plan of the library's primitives, whose constructor and Run throw what the library throws.
template <typename Plan>
absl::StatusOr<Launch> OneDnnLaunch(const CheckedProblem& problem, int threads) try {
  const OneDnnThreads planned(threads);
  Plan plan(problem);
  if (plan.workspace_bytes() > kOneDnnWorkspaceBytes)
    return absl::UnimplementedError("its layouts would not fit its workspace");
  return [plan = std::move(plan), threads](const KernelArguments& arguments) -> absl::Status {
    KJ_ASSIGN_OR_RETURN(const Workspace workspace, Workspace::Borrow(1, plan.workspace_bytes()));
    const OneDnnThreads budget(threads);
    try {
      plan.Run(arguments, workspace.Of(0));
    } catch (const dnnl::error& error) {
      return StatusOf(error);
    }
    return absl::OkStatus();
  };
} catch (const dnnl::error& error) {
  return StatusOf(error);
}

}  // namespace kjudge
