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

// An op that gives a mask is stored as bytes of 0 and 1.
template <typename T, typename Result, typename Out>
HWY_INLINE void StoreResult(Result result, Out* to) {
  if constexpr (std::is_same_v<Out, uint8_t>) {
    const hn::RebindToUnsigned<Tag<T>> words;
    const hn::Rebind<uint8_t, Tag<T>> bytes;
    const auto ones = hn::IfThenElseZero(hn::RebindMask(words, result), hn::Set(words, 1));
    hn::StoreU(hn::TruncateTo(bytes, ones), bytes, to);
  } else {
    Whole::Store(result, to);
  }
}

// An input whose one element stands for all.
template <typename T>
struct Repeated {
  Vec<T> value;
};

template <typename S>
HWY_INLINE Vec<Compute<S>> VectorAt(const S* input, int64_t i) {
  return Whole::Load(input + i);
}
template <typename T>
HWY_INLINE Vec<T> VectorAt(Repeated<T> input, int64_t /*i*/) {
  return input.value;
}

// `count` is a whole number of vectors.
template <typename Op, typename S, typename Out, typename... Inputs>
HWY_NOINLINE void MapVectors(int64_t count, Out* out, Inputs... inputs) {
  using T = Compute<S>;
  int64_t i = 0;
  // The compiler can then interleave the chains of dependent steps.
  if constexpr (requires { requires Op::kIsLong && sizeof(T) == 4; }) {
    constexpr int64_t kTogether = 4;
    for (; i <= count - (kTogether * kLanes<T>); i += kTogether * kLanes<T>) {
      std::array<Vec<T>, kTogether> results;
#pragma GCC unroll 4
      for (int64_t v = 0; v < kTogether; ++v)
        results[v] = Op::Apply(VectorAt(inputs, i + (v * kLanes<T>))...);
#pragma GCC unroll 4
      for (int64_t v = 0; v < kTogether; ++v) StoreResult<T>(results[v], out + i + (v * kLanes<T>));
    }
  }
#pragma GCC unroll 2
  for (; i < count; i += kLanes<T>) StoreResult<T>(Op::Apply(VectorAt(inputs, i)...), out + i);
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

// A MapFunction that reads only the first element of its second input.
template <typename Op, typename S>
void MapWithScalar(const void* const* inputs, void* output, int64_t count) {
  using T = Compute<S>;
  const hn::CappedTag<T, 1> one;
  const Repeated<T> scalar{Splat(hn::GetLane(LoadAs(one, static_cast<const S*>(inputs[1]))))};
  const auto* x = static_cast<const S*>(inputs[0]);
  auto* out = static_cast<S*>(output);
  const Partial tail{count % kLanes<T>};
  const int64_t whole = count - tail.count;
  MapVectors<Op, S>(whole, out, x, scalar);
  if (tail.count > 0) tail.Store(Op::Apply(tail.Load(x + whole), scalar.value), out + whole);
}

}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
