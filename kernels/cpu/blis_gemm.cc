#include <blis.h>

#include "kernels/cpu/blis_gemm.source_hash.h"
#include "kernels/cpu/gemm.h"

namespace kjudge {
namespace {

bool BlisMultiply(const Gemm& gemm, int threads, const float* a, const float* b, float* c) {
  rntm_t runtime;
  bli_rntm_init(&runtime);
  bli_rntm_set_num_threads(threads, &runtime);
  // BLIS 0.9's kernels for small, unpacked products read past the ends of their operands.
  bli_rntm_disable_l3_sup(&runtime);
  float one = 1;
  float zero = 0;
  // BLIS 0.9 takes its inputs as non-const, and does not write them.
  bli_sgemm_ex(BLIS_NO_TRANSPOSE, BLIS_NO_TRANSPOSE, gemm.m, gemm.n, gemm.k, &one,
               const_cast<float*>(a), gemm.a.row_stride(), gemm.a.column_stride(),
               const_cast<float*>(b), gemm.b.row_stride(), gemm.b.column_stride(), &zero, c, gemm.n,
               1, nullptr, &runtime);
  return true;
}

}  // namespace

void AddBlisKernels(int threads, Registry& registry) {
  const Origin origin{"blis", kBlisGemmSourceHash, bli_info_get_version_str()};
  AddLibraryGemms(origin, {.compute_efficiency = 0.77, .memory_efficiency = 0.45, .piece_ns = 4000},
                  threads, BlisMultiply, registry);
}

}  // namespace kjudge
