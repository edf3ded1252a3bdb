#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "kernels/runtime/kernel.h"

namespace kjudge {

// Where a kernel's code comes from: all that its revision depends on besides its variant.
struct Origin {
  absl::string_view source;
  uint64_t source_hash = 0;
  std::string library_version;
};

// The identity and name ("blis/gemm-t2") of one variant. The caller adds limits and costs.
inline KernelInfo CpuVariant(const Origin& origin, absl::string_view op, DTypes dtypes,
                             absl::string_view algorithm, int threads) {
  std::string name = absl::StrCat(origin.source, "/", algorithm, "-t", threads);
  return {.id = {.backend = "cpu",
                 .op = std::string(op),
                 .dtypes = std::move(dtypes),
                 .kernel_source = std::string(origin.source),
                 .kernel_revision_hash =
                     RevisionHash(origin.source_hash, name, origin.library_version)},
          .name = std::move(name),
          .threads = threads};
}

inline Origin SimdOrigin(uint64_t source_hash) {
  return {"simd", source_hash, KJUDGE_HIGHWAY_VERSION};
}

// The dtypes that compute in f32.
inline constexpr std::array kArithmeticDTypes = {DType::kF32, DType::kF16, DType::kBF16};

// The bound of a result that has `f32_error` and is then rounded to `dtype`.
inline double ErrorBound(DType dtype, double f32_error) {
  return f32_error + RoundingErrorOf(dtype);
}

}  // namespace kjudge
