#pragma once

#include <string>
#include <vector>

#include "kernels/base/hash.h"
#include "kernels/core/catalogue.h"
#include "kernels/core/measurement.h"

namespace kjudge {

// A kernel for `neg f32` whose estimate is exactly `estimate_ns` on a test catalogue.
inline KernelInfo NegKernel(const std::string& name, double estimate_ns = 100,
                            const std::string& backend = "cpu") {
  return {.id = {backend, "neg", {DType::kF32, DType::kF32}, "test", RevisionHash(1, name, "")},
          .name = name,
          .cost = {.call_ns = estimate_ns}};
}

// So fast that only overheads count, with copies at a byte a nanosecond.
inline constexpr DeviceRates kInstantRates{.flops_per_ns = 1e12,
                                           .cached_bytes_per_ns = 1e12,
                                           .bytes_per_ns = 1e12,
                                           .peak_bytes_per_ns = 1e12,
                                           .strided_bytes_per_ns = 1};

inline Catalogue CatalogueOf(std::vector<KernelInfo> kernels, DeviceRates rates = kInstantRates,
                             const std::string& backend = "cpu") {
  return Catalogue::From({.backend = backend, .model = "test", .architecture = "isa"}, rates,
                         std::move(kernels))
      .value();
}

inline Measurement TimingOf(int64_t median_ns, const std::string& host = "here", uint64_t run = 1) {
  return {.median_ns = median_ns, .run = StableHash(host, run), .samples = 7, .host = host};
}

}  // namespace kjudge
