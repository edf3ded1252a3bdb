#include <blis.h>

#include <cstdlib>

#include "kernels/cpu/blis_gemm.source_hash.h"
#include "kernels/cpu/gemm.h"

namespace kjudge {
namespace {

// BLIS 0.9 goes by a list of CPU models, and gives later ones slower kernels or generic C. It reads
// this variable once, and has no other way to be told.
std::string StartBlis() {
#ifdef __x86_64__
  constexpr const char* kChoice = "BLIS_ARCH_TYPE";
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      std::getenv(kChoice) == nullptr) {
    setenv(kChoice, absl::StrCat(BLIS_ARCH_SKX).c_str(), 1);
    bli_init();
    unsetenv(kChoice);
  }
#endif
  return absl::StrCat(bli_info_get_version_str(), "+", bli_arch_string(bli_arch_query_id()));
}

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
  static const std::string kVersion = StartBlis();
  const Origin origin{"blis", kBlisGemmSourceHash, kVersion};
  AddLibraryGemms(origin, {.compute_efficiency = 0.77, .memory_efficiency = 0.45, .piece_ns = 4000},
                  threads, BlisMultiply, registry);
}

}  // namespace kjudge
