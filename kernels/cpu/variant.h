#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "kernels/cpu/simd/storage.h"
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
  return {"simd", source_hash, KJUDGE_SIMD_VERSIONS};
}

inline constexpr std::array kFloatDTypes = {DType::kF32, DType::kF64, DType::kF16, DType::kBF16};

// The bound of a result that is off by `roundings` of its compute type, and is then stored.
inline double ErrorBound(DType dtype, double roundings) {
  const DType compute = ComputeDType(dtype);
  const bool narrowed = compute != dtype && roundings > 0;
  return (roundings * RoundingErrorOf(compute)) + (narrowed ? RoundingErrorOf(dtype) : 0);
}

// Of a sum of up to about 2,000 products.
inline constexpr double kProductRoundings = 160;

// The device's rate is for f32, and a vector holds half as many doubles.
inline double EfficiencyAt(DType dtype, double f32_efficiency) {
  return BitsOf(dtype) == 64 ? f32_efficiency / 2 : f32_efficiency;
}

}  // namespace kjudge
