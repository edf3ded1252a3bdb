#include "kernels/cpu/float_blocks.h"

#include <algorithm>

namespace kjudge {
namespace {

Conversion ConversionOf(DType dtype) {
  switch (dtype) {
    case DType::kF64:
      return BestConvertMath().f64;
    case DType::kF16:
      return BestConvertMath().f16;
    case DType::kBF16:
      return BestConvertMath().bf16;
    default:
      return {};
  }
}

template <typename T>
void Gather(const void* first, int64_t stride, int64_t count, T* to) {
  const T* from = static_cast<const T*>(first);
  if (stride == 0) {
    std::fill_n(to, count, *from);
    return;
  }
  for (int64_t i = 0; i < count; ++i) to[i] = from[i * stride];
}

template <typename T>
void GatherAndLoad(Conversion conversion, const void* first, int64_t stride, int64_t count,
                   float* to) {
  std::array<T, kBlockLength> packed;
  Gather(first, stride, count, packed.data());
  conversion.load(packed.data(), to, count);
}

}  // namespace

FloatAccess::FloatAccess(DType dtype) : conversion_(ConversionOf(dtype)), bytes_(BytesOf(dtype)) {}

const float* FloatAccess::Convert(const void* first, int64_t stride, int64_t count,
                                  FloatBlock& scratch) const {
  float* to = scratch.values.data();
  if (is_f32()) {
    Gather(first, stride, count, to);
  } else if (stride == 1) {
    conversion_.load(first, to, count);
  } else if (bytes_ == 2) {
    GatherAndLoad<uint16_t>(conversion_, first, stride, count, to);
  } else {
    GatherAndLoad<double>(conversion_, first, stride, count, to);
  }
  return to;
}

}  // namespace kjudge
