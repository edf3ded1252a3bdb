#include <omp.h>
#include <oneapi/dnnl/dnnl.h>

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/onednn_gemm.source_hash.h"

namespace kjudge {
namespace {

bool OneDnnMultiply(const Gemm& gemm, int threads, const float* a, const float* b, float* c) {
  // oneDNN takes its thread count from OpenMP; a client gets its own setting back.
  const int before = omp_get_max_threads();
  omp_set_num_threads(threads);
  const dnnl_status_t status =
      dnnl_sgemm(gemm.a.transposed ? 'T' : 'N', gemm.b.transposed ? 'T' : 'N', gemm.m, gemm.n,
                 gemm.k, 1, a, gemm.a.leading, b, gemm.b.leading, 0, c, gemm.n);
  omp_set_num_threads(before);
  return status == dnnl_success;
}

}  // namespace

void AddOneDnnKernels(int threads, Registry& registry) {
  const dnnl_version_t& version = *dnnl_version();
  const Origin origin{"onednn", kOnednnGemmSourceHash,
                      absl::StrCat(version.major, ".", version.minor, ".", version.patch)};
  AddLibraryGemms(origin, {.compute_efficiency = 0.78, .memory_efficiency = 0.6, .piece_ns = 600},
                  threads, OneDnnMultiply, registry);
}

}  // namespace kjudge
