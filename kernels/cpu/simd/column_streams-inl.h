// Included once for each instruction set, so it has Highway's toggling guard.
#if defined(KJUDGE_SIMD_COLUMN_STREAMS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef KJUDGE_SIMD_COLUMN_STREAMS_INL_H_
#undef KJUDGE_SIMD_COLUMN_STREAMS_INL_H_
#else
#define KJUDGE_SIMD_COLUMN_STREAMS_INL_H_
#endif

#include "kernels/base/checked_math.h"
#include "kernels/cpu/simd/few_row_math.h"
#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {

// The columns of transposed weights that are read side by side. They are far apart, so that each
// is followed in memory by the one that replaces it, and the CPU sees a few long streams.
template <typename S, int kColumns>
struct ColumnStreams {
  HWY_INLINE ColumnStreams(const Tile& w, int64_t first_column)
      : first(first_column), apart(CeilDivide(w.columns, kColumns)), columns(w.columns) {
#pragma GCC unroll 8
    for (int c = 0; c < kColumns; ++c)
      start[c] = static_cast<const S*>(w.first) + ((Has(c) ? ColumnOf(c) : first) * w.column_step);
  }

  int64_t ColumnOf(int c) const { return first + (c * apart); }
  // A stream that has ended repeats the first one.
  bool Has(int c) const { return ColumnOf(c) < columns; }

  HWY_INLINE void Fetch(int64_t bytes) const {
#pragma GCC unroll 8
    for (int c = 0; c < kColumns; ++c) Prefetch(start[c], bytes);
  }

  // Points the streams at zero-padded copies of their elements from `i` to `end`. It makes no call,
  // which would spill the caller's running sums.
  template <size_t kLength>
  HWY_INLINE void MoveToTails(int64_t i, int64_t end,
                              std::array<std::array<S, kLength>, kColumns>& tails) {
#pragma GCC unroll 8
    for (int c = 0; c < kColumns; ++c) {
      for (int64_t j = 0; j < int64_t{kLength}; ++j)
        tails[c][j] = i + j < end ? start[c][i + j] : S{};
      start[c] = tails[c].data();
    }
  }

  std::array<const S*, kColumns> start;
  int64_t first;
  int64_t apart;
  int64_t columns;
};

// How far ahead a single pass fetches.
constexpr int64_t kNearBytes = 512;

}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
