// Included once for each instruction set, so it has Highway's toggling guard.
#if defined(KJUDGE_SIMD_VECTOR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef KJUDGE_SIMD_VECTOR_INL_H_
#undef KJUDGE_SIMD_VECTOR_INL_H_
#else
#define KJUDGE_SIMD_VECTOR_INL_H_
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>

#include "kernels/cpu/simd/storage.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using Tag = hn::ScalableTag<T>;
template <typename T>
using Vec = hn::Vec<Tag<T>>;
template <typename V>
using LaneOf = hn::TFromV<V>;
template <typename T>
constexpr int64_t kLanes = hn::MaxLanes(Tag<T>());
template <typename T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

// How many running sums a loop can keep in registers beside its operands.
constexpr int kAccumulators = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 12 : 24;
constexpr int64_t kLineBytes = 64;

template <typename T>
HWY_INLINE Vec<T> Splat(T value) {
  return hn::Set(Tag<T>(), value);
}

// A constant of the same type as a vector.
template <typename V>
HWY_INLINE V Like(V /*v*/, double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<LaneOf<V>>(value));
}

template <typename V>
HWY_INLINE LaneOf<V> Total(V v) {
  return hn::GetLane(hn::SumOfLanes(hn::DFromV<V>(), v));
}

// For what an instruction set lacks: applies a scalar function to each lane.
template <typename V, typename Function>
HWY_INLINE V EachLane(V a, V b, const Function& f) {
  const hn::DFromV<V> d;
  std::array<std::array<LaneOf<V>, kLanes<LaneOf<V>>>, 2> lanes{};
  hn::StoreU(a, d, lanes[0].data());
  hn::StoreU(b, d, lanes[1].data());
  for (size_t i = 0; i < hn::Lanes(d); ++i) lanes[0][i] = f(lanes[0][i], lanes[1][i]);
  return hn::LoadU(d, lanes[0].data());
}

template <typename D>
HWY_INLINE hn::Vec<D> ShiftUpBf16(D d, const uint16_t* from) {
  const auto halves = hn::LoadU(hn::Rebind<uint16_t, D>(), from);
  return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::Rebind<uint32_t, D>(), halves)));
}

template <typename D>
HWY_INLINE hn::Vec<D> WidenBf16(D d, const uint16_t* from) {
#if HWY_TARGET == HWY_AVX2
  if constexpr (hn::MaxLanes(D()) == 8) {  // One shuffle, where the general way takes two steps.
    const hn::Repartition<uint32_t, D> words;
    alignas(32) static constexpr std::array<uint32_t, 8> kToUpperHalves = {
        0x0100'8080, 0x0302'8080, 0x0504'8080, 0x0706'8080,
        0x0908'8080, 0x0B0A'8080, 0x0D0C'8080, 0x0F0E'8080};
    const auto both = hn::LoadDup128(hn::Repartition<uint16_t, D>(), from);
    return hn::BitCast(d, hn::TableLookupBytesOr0(both, hn::Load(words, kToUpperHalves.data())));
  }
#endif
  return ShiftUpBf16(d, from);
}

// The bits of the nearest bf16, in the low half of each lane. Highway's DemoteTo truncates.
HWY_INLINE Vec<int32_t> RoundToBf16(Vec<float> x) {
  const Tag<uint32_t> words;
  const auto bits = hn::BitCast(words, x);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
  const auto rounded = hn::Add(bits, hn::Add(odd, hn::Set(words, 0x7FFF)));
  const auto kept =
      hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(x)), hn::Set(words, 0x7FC0'0000), rounded);
  return hn::BitCast(Tag<int32_t>(), hn::ShiftRight<16>(kept));
}

// Without F16C, Highway's f16 conversions truncate and lose infinities.
constexpr bool kConvertsF16 = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

// Fills a vector from elements that may be narrower.
template <typename D, typename S>
HWY_INLINE hn::Vec<D> LoadAs(D d, const S* from) {
  if constexpr (std::is_same_v<S, hn::TFromD<D>>) {
    return hn::LoadU(d, from);
  } else if constexpr (std::is_same_v<S, BF16>) {
    return WidenBf16(d, reinterpret_cast<const uint16_t*>(from));
  } else if constexpr (!std::is_same_v<S, F16>) {
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<S, D>(), from));
  } else if constexpr (kConvertsF16) {
    const hn::Rebind<hwy::float16_t, D> halves;
    return hn::PromoteTo(d, hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from)));
  } else {
    std::array<float, hn::MaxLanes(D())> lanes{};
    for (size_t i = 0; i < lanes.size(); ++i) lanes[i] = std::bit_cast<_Float16>(from[i]);
    return hn::LoadU(d, lanes.data());
  }
}

// Loads and stores whole vectors, widening the half types and rounding to them.
struct Whole {
  template <typename S>
  static HWY_INLINE Vec<Compute<S>> Load(const S* from) {
    return LoadAs(Tag<Compute<S>>(), from);
  }

  template <typename V, typename S>
  static HWY_INLINE void Store(V v, S* to) {
    using D = hn::DFromV<V>;
    if constexpr (std::is_same_v<S, LaneOf<V>>) {
      hn::StoreU(v, D(), to);
    } else if constexpr (std::is_same_v<S, BF16>) {
      const hn::Rebind<uint16_t, D> halves;
      hn::StoreU(hn::DemoteTo(halves, RoundToBf16(v)), halves, reinterpret_cast<uint16_t*>(to));
    } else if constexpr (kConvertsF16) {
      const hn::Rebind<hwy::float16_t, D> halves;
      hn::StoreU(hn::DemoteTo(halves, v), halves, reinterpret_cast<hwy::float16_t*>(to));
    } else {
      std::array<float, kLanes<float>> lanes{};
      hn::StoreU(v, D(), lanes.data());
      for (size_t i = 0; i < lanes.size(); ++i)
        to[i] = std::bit_cast<F16>(static_cast<_Float16>(lanes[i]));
    }
  }

  template <typename V>
  static HWY_INLINE V Or(V v, V /*elsewhere*/) {
    return v;
  }
};

// The same for only the first `count` lanes, touching no memory past them. The rest load as zero.
struct Partial {
  int64_t count;

  template <typename S>
  HWY_INLINE Vec<Compute<S>> Load(const S* from) const {
    std::array<S, kLanes<Compute<S>>> lanes{};
    std::memcpy(lanes.data(), from, count * sizeof(S));
    return Whole::Load(lanes.data());
  }

  template <typename V, typename S>
  HWY_INLINE void Store(V v, S* to) const {
    std::array<S, kLanes<LaneOf<V>>> lanes{};
    Whole::Store(v, lanes.data());
    std::memcpy(to, lanes.data(), count * sizeof(S));
  }

  // `v`, with `elsewhere` in the lanes past the end.
  template <typename V>
  HWY_INLINE V Or(V v, V elsewhere) const {
    return hn::IfThenElse(hn::FirstN(hn::DFromV<V>(), count), v, elsewhere);
  }
};

// Calls step(lanes, i) for each vector of `count` elements, so that a loop's body is written once
// for its whole vectors and its tail.
template <typename T, typename Step>
HWY_INLINE void ForEachVector(int64_t count, const Step& step) {
  int64_t i = 0;
  for (; i <= count - kLanes<T>; i += kLanes<T>) step(Whole{}, i);
  if (i < count) step(Partial{count - i}, i);
}

// Calls use(std::integral_constant<int, value>()), for a value from 1 to kMost.
template <int kMost, typename Use>
HWY_INLINE void WithConstant(int64_t value, const Use& use) {
  if constexpr (kMost > 1) {
    if (value < kMost) {
      WithConstant<kMost - 1>(value, use);
      return;
    }
  }
  use(std::integral_constant<int, kMost>());
}

// `base` may be any address, and so may the result: a prefetch never faults.
template <int kLevel = 1>
HWY_INLINE void Prefetch(const void* base, int64_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave its array.
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + bytes), 0,
                     4 - kLevel);
}

}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
