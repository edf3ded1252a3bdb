#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "kernels/core/ops/conv2d.h"
#include "kernels/cpu/simd/pair_math.h"
#include "kernels/cpu/simd/tile_math.h"
#include "kernels/cpu/variant.h"

namespace kjudge {

// A convolution's input as if it were padded, read into the compute type.
class ConvInput {
 public:
  explicit ConvInput(const CheckedProblem& problem)
      : shape_(ConvShapeOf(problem)),
        steps_(problem.inputs()[0].strides),
        copy_(TileMath(problem.output().dtype, ComputeDType(problem.output().dtype))),
        bytes_(BytesOf(problem.output().dtype)),
        compute_bytes_(BytesOf(ComputeDType(problem.output().dtype))) {}

  // The start of a group's first channel. `matrix` counts the groups of all images.
  const void* Plane(const void* x, int64_t matrix) const {
    const int64_t of_image = matrix % shape_.groups * shape_.channels;
    return Advance(x, ((matrix / shape_.groups * steps_[0]) + (of_image * steps_[1])) * bytes_);
  }

  const void* Later(const void* plane, int64_t channels) const {
    return Advance(plane, channels * steps_[1] * bytes_);
  }

  // The positions along one axis, a stride apart from `start` in the padded input.
  struct Samples {
    int64_t count;
    int64_t skipped;  // Those in the padding before the input.
    int64_t inside;
    int64_t first;  // The first of those inside, in the input.
  };
  static Samples SamplesOf(const ConvAxis& axis, int64_t start, int64_t count) {
    const auto before = [&](int64_t position) {
      return std::min(CeilDivide(std::max<int64_t>(position - start, 0), axis.stride), count);
    };
    const int64_t skipped = before(axis.padding);
    return {count, skipped, before(axis.padding + axis.input) - skipped,
            start + (skipped * axis.stride) - axis.padding};
  }

  // Writes the samples that are inside the input, with rows `columns.count` apart.
  void CopyInside(const void* plane, const Samples& rows, const Samples& columns,
                  std::byte* to) const {
    if (rows.inside == 0 || columns.inside == 0) return;
    copy_(Inside(plane, rows, columns), to + SkippedBytes(rows, columns), columns.count);
  }

  // The same, in pairs with the next channel's if there is one.
  void ZipInside(ZipPairs zip, const void* plane, bool has_next, const Samples& rows,
                 const Samples& columns, std::byte* to) const {
    if (rows.inside == 0 || columns.inside == 0) return;
    zip(Inside(plane, rows, columns), has_next ? std::optional(steps_[1]) : std::nullopt,
        to + SkippedBytes(rows, columns), columns.count);
  }

 private:
  Tile Inside(const void* plane, const Samples& rows, const Samples& columns) const {
    return {Advance(plane, ((rows.first * steps_[2]) + (columns.first * steps_[3])) * bytes_),
            rows.inside, columns.inside, steps_[2] * shape_.y.stride, steps_[3] * shape_.x.stride};
  }
  int64_t SkippedBytes(const Samples& rows, const Samples& columns) const {
    return ((rows.skipped * columns.count) + columns.skipped) * compute_bytes_;
  }

  ConvShape shape_;
  Dims steps_;
  CopyTile copy_;
  int64_t bytes_;
  int64_t compute_bytes_;
};

// Without a bias, and with one.
inline std::vector<DTypes> ConvSignatures() {
  std::vector<DTypes> signatures;
  for (const DType dtype : kFloatDTypes)
    signatures.insert(signatures.end(), {DTypes(3, dtype), DTypes(4, dtype)});
  return signatures;
}

inline KernelInfo ConvVariant(const Origin& origin, const DTypes& dtypes,
                              absl::string_view algorithm, int threads) {
  const DType dtype = dtypes[0];
  KernelInfo info = CpuVariant(origin, "conv2d", dtypes, algorithm, threads);
  info.layout_limits = {{1, Layout::kContiguous}};
  if (dtypes.size() > 3) info.layout_limits.push_back({2, Layout::kContiguous});
  info.cost = {.compute_efficiency = EfficiencyAt(dtype, 0.7),
               .memory_efficiency = 0.4,
               .call_ns = 200,
               .piece_ns = 200};
  info.error_bound = ErrorBound(dtype, kProductRoundings);
  return info;
}

}  // namespace kjudge
