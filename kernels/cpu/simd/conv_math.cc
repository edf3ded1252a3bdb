#include "kernels/cpu/simd/conv_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/conv_math.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/register_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {
namespace {

template <typename T, typename Step, int kRows, int kVectors>
HWY_NOINLINE void ShiftedTiles(const ShiftedProduct p, int64_t begin, int64_t end) {
  static_assert(kVectors * sizeof(Vec<T>) <= kPositionSlackBytes);
  const T* weights = static_cast<const T*>(p.weights.first);
  for (int64_t position = begin; position < end; position += kVectors * kLanes<T>) {
    const T* window = static_cast<const T*>(p.window) + position;
    RegisterTile<T, kRows, kVectors, Step> tile;
    for (int64_t term = 0; term < p.weights.columns; ++term)
      tile.AddProduct(weights + term, p.weights.row_step, window + p.offsets[term]);
    tile.Store(static_cast<T*>(p.sums) + position, p.pitch);
  }
}

template <typename T, typename Step = FusedStep>
void Shifted(const ShiftedProduct& p) {
  WithConstant<kMostFiltersTogether>(p.weights.rows, [&](auto count) HWY_ATTR {
    constexpr int kRows = count;
    constexpr int kVectors = kRows == 1 ? 8 : std::min(kAccumulators / kRows, 4);
    // Only whole tiles of filters are common enough to be worth a shorter end.
    constexpr int64_t kHalf = kRows < 4 ? 0 : kVectors / 2 * kLanes<T>;
    const int64_t rest = p.positions % (kVectors * kLanes<T>);
    const int64_t end = rest <= kHalf ? p.positions - rest : p.positions;
    ShiftedTiles<T, Step, kRows, kVectors>(p, 0, end);
    if constexpr (kHalf > 0) ShiftedTiles<T, Step, kRows, kVectors / 2>(p, end, p.positions);
  });
}

MultiplyShifted ConvTable(DType compute, bool pairs) {
  if (pairs) return Shifted<float, PairStep>;
  return compute == DType::kF64 ? Shifted<double> : Shifted<float>;
}

}  // namespace
}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kjudge {
HWY_EXPORT(ConvTable);
MultiplyShifted ConvMathOf(DType compute, bool pairs) {
  return HWY_DYNAMIC_DISPATCH(ConvTable)(compute, pairs);
}
}  // namespace kjudge
#endif
