#pragma once

#include <omp.h>
#include <oneapi/dnnl/dnnl.h>

#include "kernels/runtime/variant.h"

namespace kjudge {

inline Origin OneDnnOrigin(uint64_t source_hash) {
  const dnnl_version_t& version = *dnnl_version();
  return {"onednn", source_hash,
          absl::StrCat(version.major, ".", version.minor, ".", version.patch)};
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

}  // namespace kjudge
