// Included once for each instruction set, so it has Highway's toggling guard.
#if defined(KJUDGE_SIMD_MAP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef KJUDGE_SIMD_MAP_INL_H_
#undef KJUDGE_SIMD_MAP_INL_H_
#else
#define KJUDGE_SIMD_MAP_INL_H_
#endif

#include "kernels/cpu/simd/map_math.h"
#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {

// `count` is a whole number of vectors. An op that gives a mask is stored as bytes of 0 and 1.
template <typename Op, typename S, typename Out, typename... Inputs>
HWY_NOINLINE void MapVectors(int64_t count, Out* out, Inputs... inputs) {
  using T = Compute<S>;
#pragma GCC unroll 2
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    const auto result = Op::Apply(Whole::Load(inputs + i)...);
    if constexpr (std::is_same_v<Out, uint8_t>) {
      const hn::RebindToUnsigned<Tag<T>> words;
      const hn::Rebind<uint8_t, Tag<T>> bytes;
      const auto ones = hn::IfThenElseZero(hn::RebindMask(words, result), hn::Set(words, 1));
      hn::StoreU(hn::TruncateTo(bytes, ones), bytes, out + i);
    } else {
      Whole::Store(result, out + i);
    }
  }
}

// A MapFunction. The tail goes through the same loop, so that no op is compiled twice.
template <typename Op, typename S, typename Out, size_t... kInput>
void Map(const void* const* inputs, void* output, int64_t count) {
  constexpr int64_t kStep = kLanes<Compute<S>>;
  const int64_t tail = count % kStep;
  const int64_t whole = count - tail;
  auto* out = static_cast<Out*>(output);
  MapVectors<Op, S>(whole, out, static_cast<const S*>(inputs[kInput])...);
  if (tail == 0) return;
  std::array<std::array<S, kStep>, sizeof...(kInput)> padded{};
  std::array<Out, kStep> results{};
  (std::memcpy(padded[kInput].data(), static_cast<const S*>(inputs[kInput]) + whole,
               tail * sizeof(S)),
   ...);
  MapVectors<Op, S>(kStep, results.data(), static_cast<const S*>(padded[kInput].data())...);
  std::memcpy(out + whole, results.data(), tail * sizeof(Out));
}

}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
