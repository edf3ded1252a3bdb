// Included once for each instruction set, so it has Highway's toggling guard.
#if defined(KJUDGE_SIMD_REGISTER_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef KJUDGE_SIMD_REGISTER_TILE_INL_H_
#undef KJUDGE_SIMD_REGISTER_TILE_INL_H_
#else
#define KJUDGE_SIMD_REGISTER_TILE_INL_H_
#endif

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {

// The most rows of a tile, and the vectors across it that then fill the registers.
constexpr int kTileRows = 6;
constexpr int kTileVectors = kAccumulators / kTileRows;
template <typename T>
constexpr int64_t kPanel = kTileVectors * kLanes<T>;

struct FusedStep {
  template <typename V>
  static HWY_INLINE V Apply(V left, V right, V sum) {
    return hn::MulAdd(left, right, sum);
  }
};

// Of pairs: see pair_math.h. It is in assembly, since Highway has no target with the instruction.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
struct PairStep {
  static HWY_INLINE Vec<float> Apply(Vec<float> left, Vec<float> right, Vec<float> sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
    return sum;
  }
};
#else
using PairStep = FusedStep;  // Never run, since this target offers no pairs.
#endif

// A small block of a product that is summed in registers.
template <typename T, int kRows, int kVectors, typename Step = FusedStep>
class RegisterTile {
 public:
  HWY_INLINE RegisterTile() {
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) sums_[i] = Splat<T>(0);
  }

  // Adds a column of the left factor times a row of the right. `last` reads its last vector.
  template <typename S, typename Lanes = Whole>
  HWY_INLINE void AddProduct(const T* column, int64_t step, const S* row, Lanes last = {}) {
    std::array<Vec<T>, kVectors> right;
#pragma GCC unroll 24
    for (int v = 0; v < kVectors; ++v) {
      right[v] =
          v + 1 < kVectors ? Whole::Load(row + (v * kLanes<T>)) : last.Load(row + (v * kLanes<T>));
    }
#pragma GCC unroll 12
    for (int r = 0; r < kRows; ++r) {
      const Vec<T> left = Splat(column[r * step]);
#pragma GCC unroll 24
      for (int v = 0; v < kVectors; ++v) at(r, v) = Step::Apply(left, right[v], at(r, v));
    }
  }

  HWY_INLINE void Store(T* to, int64_t pitch) {
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) Whole::Store(sums_[i], to + OffsetOf(i, pitch));
  }

  HWY_INLINE void AddTo(T* to, int64_t pitch) {
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) {
      T* place = to + OffsetOf(i, pitch);
      Whole::Store(hn::Add(sums_[i], Whole::Load(place)), place);
    }
  }

 private:
  static HWY_INLINE int64_t OffsetOf(int i, int64_t pitch) {
    return (i / kVectors * pitch) + (i % kVectors * kLanes<T>);
  }
  HWY_INLINE Vec<T>& at(int row, int vector) { return sums_[(row * kVectors) + vector]; }

  std::array<Vec<T>, kRows * kVectors> sums_;
};

}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
