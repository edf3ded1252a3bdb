#include "kernels/cpu/simd/convert_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/convert_math.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {
namespace {

constexpr hn::Rebind<uint16_t, Floats> kHalves;
constexpr hn::Rebind<uint32_t, Floats> kWords;
constexpr hn::Rebind<int32_t, Floats> kIntegers;

HWY_INLINE void WidenBf16(const uint16_t* from, float* to) {
  const auto words = hn::PromoteTo(kWords, hn::LoadU(kHalves, from));
  Whole::Store(hn::BitCast(kFloats, hn::ShiftLeft<16>(words)), to);
}

// Highway's DemoteTo truncates; this rounds to nearest even and keeps NaN.
HWY_INLINE void NarrowBf16(const float* from, uint16_t* to) {
  const Vector x = Whole::Load(from);
  const auto bits = hn::BitCast(kWords, x);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(kWords, 1));
  const auto rounded = hn::ShiftRight<16>(hn::Add(bits, hn::Add(odd, hn::Set(kWords, 0x7FFF))));
  const auto result =
      hn::IfThenElse(hn::RebindMask(kWords, hn::Eq(x, x)), rounded, hn::Set(kWords, 0x7FC0));
  hn::StoreU(hn::DemoteTo(kHalves, hn::BitCast(kIntegers, result)), kHalves, to);
}

template <typename From, typename To, void (*kConvert)(const From*, To*)>
void ConvertVectors(const From* from, To* to, int64_t count) {
  int64_t i = 0;
  for (; i <= count - Lanes(); i += Lanes()) kConvert(from + i, to + i);
  if (i == count) return;
  std::array<From, kMostLanes> source{};
  std::array<To, kMostLanes> converted{};
  std::copy(from + i, from + count, source.begin());
  kConvert(source.data(), converted.data());
  std::copy_n(converted.begin(), count - i, to + i);
}

// The compiler vectorises this where the instruction set can.
template <typename From, typename To>
void ConvertElements(const From* from, To* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = static_cast<To>(from[i]);
}

template <typename From, void (*kConvert)(const From*, float*, int64_t)>
void Widen(const void* from, float* to, int64_t count) {
  kConvert(static_cast<const From*>(from), to, count);
}

template <typename To, void (*kConvert)(const float*, To*, int64_t)>
void Narrow(const float* from, void* to, int64_t count) {
  kConvert(from, static_cast<To*>(to), count);
}

template <typename T>
Conversion ByElement() {
  return {Widen<T, ConvertElements<T, float>>, Narrow<T, ConvertElements<float, T>>};
}

template <typename T, void (*kWiden)(const T*, float*), void (*kNarrow)(const float*, T*)>
Conversion ByVector() {
  return {Widen<T, ConvertVectors<T, float, kWiden>>, Narrow<T, ConvertVectors<float, T, kNarrow>>};
}

// Without F16C, Highway's f16 conversions truncate and lose infinities.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(HWY_DISABLE_F16C)
constexpr hn::Rebind<hwy::float16_t, Floats> kFloat16s;
HWY_INLINE void WidenF16(const hwy::float16_t* from, float* to) {
  Whole::Store(hn::PromoteTo(kFloats, hn::LoadU(kFloat16s, from)), to);
}
HWY_INLINE void NarrowF16(const float* from, hwy::float16_t* to) {
  hn::StoreU(hn::DemoteTo(kFloat16s, Whole::Load(from)), kFloat16s, to);
}
Conversion F16Conversion() { return ByVector<hwy::float16_t, WidenF16, NarrowF16>(); }
#else
Conversion F16Conversion() { return ByElement<_Float16>(); }
#endif

ConvertMath Table() {
  return {.f64 = ByElement<double>(),
          .f16 = F16Conversion(),
          .bf16 = ByVector<uint16_t, WidenBf16, NarrowBf16>()};
}

}  // namespace
}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kjudge {
HWY_EXPORT(Table);
ConvertMath BestConvertMath() { return HWY_DYNAMIC_DISPATCH(Table)(); }
}  // namespace kjudge
#endif
