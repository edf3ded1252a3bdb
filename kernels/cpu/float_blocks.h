#pragma once

#include <array>
#include <cstdint>

#include "kernels/core/dtype.h"
#include "kernels/cpu/simd/convert_math.h"

namespace kjudge {

// Small enough that a few blocks stay in the first-level cache.
inline constexpr int64_t kBlockLength = 1024;

// Left uninitialised on purpose: it is declared in every launch, and written before it is read.
struct FloatBlock {
  FloatBlock() {}  // NOLINT(modernize-use-equals-default): `= default` would zero it.
  alignas(64) std::array<float, kBlockLength> values;
};

// Presents any float dtype and stride as contiguous f32, so that an op's arithmetic is written
// once. Contiguous f32 is passed through without a copy.
class FloatAccess {
 public:
  explicit FloatAccess(DType dtype);

  bool is_f32() const { return conversion_.load == nullptr; }

  // `count` elements from `offset` on, `stride` apart. At most a block, unless passed through.
  const float* Read(const void* data, int64_t offset, int64_t stride, int64_t count,
                    FloatBlock& scratch) const {
    if (is_f32() && stride == 1) return static_cast<const float*>(data) + offset;
    return Convert(static_cast<const std::byte*>(data) + (offset * bytes_), stride, count, scratch);
  }

  // Where to compute the outputs from `offset` on, before Commit.
  float* Destination(void* data, int64_t offset, FloatBlock& scratch) const {
    return is_f32() ? static_cast<float*>(data) + offset : scratch.values.data();
  }
  void Commit(const float* values, void* data, int64_t offset, int64_t count) const {
    if (!is_f32())
      conversion_.store(values, static_cast<std::byte*>(data) + (offset * bytes_), count);
  }

 private:
  const float* Convert(const void* first, int64_t stride, int64_t count, FloatBlock& scratch) const;

  Conversion conversion_;
  int64_t bytes_;
};

}  // namespace kjudge
