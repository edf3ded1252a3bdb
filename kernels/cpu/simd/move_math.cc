#include "kernels/cpu/simd/move_math.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/move_math.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/vector-inl.h"

// Highway has few of the conversions between eleven types. So most are written for one element,
// without branches, and the compiler makes the vectors.

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {
namespace {

struct Bool {
  uint8_t byte;
};

// Truncates and saturates; NaN gives 0.
template <typename To, typename From>
HWY_INLINE To FloatToInteger(From x) {
  using Limits = std::numeric_limits<To>;
  constexpr auto kLeast = static_cast<From>(Limits::min());
  constexpr From kBeyond = 2 * static_cast<From>((Limits::max() >> 1) + 1);
  const From above = x > kLeast ? x : kLeast;
  const From within = x < kBeyond ? above : 0;
  return x >= kBeyond ? Limits::max() : static_cast<To>(within);
}

template <typename To, typename From>
HWY_INLINE To Convert(From x) {
  if constexpr (std::is_same_v<From, Bool>) {
    return Convert<To>(static_cast<uint8_t>(x.byte != 0));
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {static_cast<uint8_t>(x != 0)};
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    return FloatToInteger<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

// A float on its way to a half type. An inexact one is made odd, which keeps it off the ties of
// the second rounding, so that the two act as one.
template <typename From>
HWY_INLINE float ConvertToOdd(From x) {
  if constexpr (std::is_same_v<From, int64_t>) {
    constexpr int64_t kLow = 0x7FF;  // The bits that a double may lack room for.
    const bool wide = x >= int64_t{1} << 53 || x <= -(int64_t{1} << 53);
    return ConvertToOdd(static_cast<double>(wide ? (x | ((x & kLow) + kLow)) & ~kLow : x));
  } else if constexpr (sizeof(From) >= 4) {
    const auto exact = static_cast<double>(x);
    const auto nearest = static_cast<float>(exact);
    const double back = nearest;
    const double away = std::abs(back) > std::abs(exact) ? 1 : 0;
    const double inexact = back != exact ? 1 : 0;
    return std::bit_cast<float>((std::bit_cast<int32_t>(nearest) - static_cast<int32_t>(away)) |
                                static_cast<int32_t>(inexact));
  } else {
    return Convert<float>(x);
  }
}

template <typename To, typename From, To (*kConvert)(From) = Convert<To, From>>
HWY_NOINLINE void ConvertElements(const From* from, To* to, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] = kConvert(from[i]);
}

#if HWY_TARGET == HWY_AVX2
// The instruction gives the least integer for whatever is out of range, which is rare.
template <>
void ConvertElements<int32_t, float>(const float* from, int32_t* to, int64_t count) {
  constexpr int64_t kStep = 4 * kLanes<float>;
  const Vec<int32_t> least = Splat(std::numeric_limits<int32_t>::min());
  int64_t i = 0;
  for (; i <= count - kStep; i += kStep) {
    std::array<Vec<int32_t>, 4> whole;
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v)
      whole[v].raw = _mm256_cvttps_epi32(Whole::Load(from + i + (8 * v)).raw);
    const auto lowest = hn::Min(hn::Min(whole[0], whole[1]), hn::Min(whole[2], whole[3]));
    if (!hn::AllFalse(Tag<int32_t>(), hn::Eq(lowest, least))) break;
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) Whole::Store(whole[v], to + i + (8 * v));
  }
#pragma omp simd
  for (int64_t j = i; j < count; ++j) to[j] = Convert<int32_t>(from[j]);
}
#endif

// Among f32 and the half types.
template <typename To, typename From>
HWY_NOINLINE void ConvertFloats(const From* from, To* to, int64_t count) {
  int64_t i = 0;
#if HWY_TARGET == HWY_AVX2
  if constexpr (std::is_same_v<To, BF16>) {  // Two vectors share the steps that pack them.
    for (; i <= count - (2 * kLanes<float>); i += 2 * kLanes<float>) {
      const __m256i pairs = _mm256_packus_epi32(RoundToBf16(Whole::Load(from + i)).raw,
                                                RoundToBf16(Whole::Load(from + i + 8)).raw);
      Whole::Store(Vec<uint16_t>{_mm256_permute4x64_epi64(pairs, 0xD8)},
                   reinterpret_cast<uint16_t*>(to + i));
    }
  }
#endif
  ForEachVector<float>(count - i, [=](auto lanes, int64_t j) HWY_ATTR {
    lanes.Store(lanes.Load(from + i + j), to + i + j);
  });
}

template <typename To, typename From>
void ConvertThroughFloats(const From* from, To* to, int64_t count) {
  std::array<float, 512> block;
  for (int64_t i = 0; i < count; i += std::ssize(block)) {
    const int64_t length = std::min(std::ssize(block), count - i);
    if constexpr (std::is_enum_v<From>) {
      ConvertFloats(from + i, block.data(), length);
      ConvertElements(block.data(), to + i, length);
    } else {
      ConvertElements<float, From, ConvertToOdd<From>>(from + i, block.data(), length);
      ConvertFloats(block.data(), to + i, length);
    }
  }
}

template <typename To, typename From>
void Cast(const void* const* inputs, void* output, int64_t count) {
  const auto* from = static_cast<const From*>(inputs[0]);
  auto* to = static_cast<To*>(output);
  if constexpr (std::is_same_v<To, From>) {
    std::memmove(to, from, count * sizeof(To));
  } else if constexpr (std::is_same_v<Compute<To>, Compute<From>>) {
    ConvertFloats(from, to, count);
  } else if constexpr (std::is_enum_v<To> || std::is_enum_v<From>) {
    ConvertThroughFloats(from, to, count);
  } else {
    ConvertElements(from, to, count);
  }
}

template <typename Visit>
MapFunction WithMovableType(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::kI64:
      return visit(int64_t{});
    case DType::kI32:
      return visit(int32_t{});
    case DType::kI16:
      return visit(int16_t{});
    case DType::kI8:
      return visit(int8_t{});
    case DType::kU32:
      return visit(uint32_t{});
    case DType::kU8:
      return visit(uint8_t{});
    case DType::kBool:
      return visit(Bool{});
    default:
      return WithFloatType(dtype, visit);
  }
}

MapFunction CastTable(DType from, DType to) {
  return WithMovableType(from, [to]<typename From>(From) {
    return WithMovableType(to, []<typename To>(To) -> MapFunction { return Cast<To, From>; });
  });
}

template <typename Bits>
void Where(const void* const* inputs, void* output, int64_t count) {
  const auto* condition = static_cast<const uint8_t*>(inputs[0]);
  const auto* a = static_cast<const Bits*>(inputs[1]);
  const auto* b = static_cast<const Bits*>(inputs[2]);
  auto* out = static_cast<Bits*>(output);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const Bits mask = -static_cast<Bits>(condition[i] != 0);
    out[i] = (a[i] & mask) | (b[i] & ~mask);
  }
}

MapFunction WhereTable(DType dtype) {
  return WithMovableType(
      dtype, []<typename S>(S) -> MapFunction { return Where<hwy::UnsignedFromSize<sizeof(S)>>; });
}

}  // namespace
}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kjudge {
HWY_EXPORT(CastTable);
HWY_EXPORT(WhereTable);
MapFunction CastMath(DType from, DType to) { return HWY_DYNAMIC_DISPATCH(CastTable)(from, to); }
MapFunction WhereMath(DType dtype) { return HWY_DYNAMIC_DISPATCH(WhereTable)(dtype); }
}  // namespace kjudge
#endif
