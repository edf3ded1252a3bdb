#include "kernels/cpu/gemm.h"
#include "kernels/cpu/onednn.h"
#include "kernels/cpu/onednn_gemm.source_hash.h"

namespace kjudge {
namespace {

bool OneDnnMultiply(const Gemm& gemm, int threads, const float* a, const float* b, float* c) {
  const OneDnnThreads budget(threads);
  return dnnl_sgemm(gemm.a.transposed ? 'T' : 'N', gemm.b.transposed ? 'T' : 'N', gemm.m, gemm.n,
                    gemm.k, 1, a, gemm.a.leading, b, gemm.b.leading, 0, c, gemm.n) == dnnl_success;
}

}  // namespace

void AddOneDnnKernels(int threads, Registry& registry) {
  AddLibraryGemms(OneDnnOrigin(kOnednnGemmSourceHash),
                  {.compute_efficiency = 0.78, .memory_efficiency = 0.6, .piece_ns = 600}, threads,
                  OneDnnMultiply, registry);
}

}  // namespace kjudge
