#include "kernels/cpu/simd/reduce_math.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/reduce_math.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {
namespace {

constexpr double IdentityOf(Fold fold) {
  if (fold == Fold::kSum) return 0;
  return fold == Fold::kMax ? -kInfinity<double> : kInfinity<double>;
}

template <Fold kFold, typename V>
HWY_INLINE V Join(V a, V b) {
  if constexpr (kFold == Fold::kSum) return hn::Add(a, b);
  // Off the chain of dependent steps, NaN becomes all ones. Min and Max then never lose it, on
  // x86 because they give their second operand.
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4) {
    const V not_a_number = hn::VecFromMask(hn::DFromV<V>(), hn::IsNaN(b));
    return hn::Or(kFold == Fold::kMax ? hn::Max(b, a) : hn::Min(b, a), not_a_number);
  }
  return hn::IfThenElse(hn::Or(kFold == Fold::kMax ? hn::Gt(b, a) : hn::Lt(b, a), hn::IsNaN(b)), b,
                        a);
}

template <Fold kFold, typename Total>
HWY_INLINE Total JoinOne(Total a, Total b) {
  if constexpr (kFold == Fold::kSum) return a + b;
  return (kFold == Fold::kMax ? b > a : b < a) || std::isnan(b) ? b : a;
}

template <Fold kFold, typename V>
HWY_INLINE LaneOf<V> JoinLanes(V v) {
  const hn::DFromV<V> d;
  if constexpr (kFold == Fold::kSum) return Total(v);
  if (!hn::AllFalse(d, hn::IsNaN(v))) return std::numeric_limits<LaneOf<V>>::quiet_NaN();
  return hn::GetLane(kFold == Fold::kMax ? hn::MaxOfLanes(d, v) : hn::MinOfLanes(d, v));
}

constexpr int kStreams = 4;  // Memory is fastest when read in a few places at once.

// Folds `count` elements of each of four streams, `apart` elements from one to the next.
template <Fold kFold, typename S>
HWY_INLINE std::array<Vec<Compute<S>>, kStreams> FoldStreams(const S* x, int64_t apart,
                                                             int64_t count) {
  using T = Compute<S>;
  const Vec<T> identity = Splat<T>(IdentityOf(kFold));
  std::array<Vec<T>, kStreams> totals = {identity, identity, identity, identity};
  int64_t i = 0;
  for (; i <= count - (2 * kLanes<T>); i += 2 * kLanes<T>) {
#pragma GCC unroll 4
    for (int stream = 0; stream < kStreams; ++stream) {
      const S* from = x + (stream * apart) + i;
      totals[stream] = Join<kFold>(totals[stream],
                                   Join<kFold>(Whole::Load(from), Whole::Load(from + kLanes<T>)));
    }
  }
  ForEachVector<T>(count - i, [&](auto lanes, int64_t j) HWY_ATTR {
#pragma GCC unroll 4
    for (int stream = 0; stream < kStreams; ++stream) {
      const Vec<T> terms = lanes.Load(x + (stream * apart) + i + j);
      totals[stream] = Join<kFold>(totals[stream], lanes.Or(terms, identity));
    }
  });
  return totals;
}

// Short stretches are added in the compute type and their totals in a wider one, so that long
// sums stay accurate.
template <Fold kFold, typename S>
HWY_NOINLINE std::array<double, kStreams> FoldFourRuns(const S* x, int64_t apart, int64_t count) {
  using Wider = std::conditional_t<std::is_same_v<S, double>, long double, double>;
  constexpr int64_t kStretch = 64 * kLanes<Compute<S>>;
  std::array<Wider, kStreams> totals{};
  totals.fill(IdentityOf(kFold));
  for (int64_t i = 0; i < count; i += kStretch) {
    const auto folded = FoldStreams<kFold>(x + i, apart, std::min(kStretch, count - i));
#pragma GCC unroll 4
    for (int stream = 0; stream < kStreams; ++stream) {
      totals[stream] = JoinOne<kFold, Wider>(totals[stream], JoinLanes<kFold>(folded[stream]));
    }
  }
  std::array<double, kStreams> rounded{};
  std::ranges::copy(totals, rounded.begin());
  return rounded;
}

template <Fold kFold, typename S>
void FoldRows(const Tile& tile, double* totals) {
  const auto* x = static_cast<const S*>(tile.first);
  // Four rows at a time, from four parts of the tile.
  const int64_t quarter = tile.rows / kStreams;
  for (int64_t row = 0; row < quarter; ++row) {
    const auto folded =
        FoldFourRuns<kFold>(x + (row * tile.row_step), quarter * tile.row_step, tile.columns);
    for (int stream = 0; stream < kStreams; ++stream) {
      double& total = totals[row + (stream * quarter)];
      total = JoinOne<kFold>(total, folded[stream]);
    }
  }
  // The rows left over are each cut in four.
  const int64_t length = tile.columns / (kStreams * kLanes<Compute<S>>)*kLanes<Compute<S>>;
  const int64_t rest = tile.columns - (kStreams * length);
  for (int64_t row = kStreams * quarter; row < tile.rows; ++row) {
    const S* from = x + (row * tile.row_step);
    double total = FoldFourRuns<kFold>(from + (kStreams * length), 0, rest)[0];
    for (const double part : FoldFourRuns<kFold>(from, length, length)) {
      total = JoinOne<kFold>(total, part);
    }
    totals[row] = JoinOne<kFold>(totals[row], total);
  }
}

template <Fold kFold, int kRows, typename S>
HWY_INLINE void FoldInto(const S* x, int64_t step, int64_t columns, Compute<S>* partial) {
  ForEachVector<Compute<S>>(columns, [=](auto lanes, int64_t i) HWY_ATTR {
    auto terms = lanes.Load(x + i);
#pragma GCC unroll 8
    for (int row = 1; row < kRows; ++row)
      terms = Join<kFold>(terms, lanes.Load(x + (row * step) + i));
    Whole::Store(Join<kFold>(Whole::Load(partial + i), terms), partial + i);
  });
}

template <Fold kFold, typename S>
void FoldColumns(const Tile& source, double* totals) {
  using T = Compute<S>;
  constexpr int64_t kStretch = 64;
  const Tile tile = source;
  alignas(kLineBytes) std::array<T, kMostFoldedColumns> partial;
  for (int64_t top = 0; top < tile.rows; top += kStretch) {
    const int64_t rows = std::min(kStretch, tile.rows - top);
    const S* x = static_cast<const S*>(tile.first) + (top * tile.row_step);
    for (int64_t i = 0; i < tile.columns; i += kLanes<T>)
      Whole::Store(Splat<T>(IdentityOf(kFold)), &partial[i]);
    const int64_t quarter = rows / kStreams;
    for (int64_t row = 0; row < quarter; ++row) {
      FoldInto<kFold, kStreams>(x + (row * tile.row_step), quarter * tile.row_step, tile.columns,
                                partial.data());
    }
    for (int64_t row = kStreams * quarter; row < rows; ++row)
      FoldInto<kFold, 1>(x + (row * tile.row_step), 0, tile.columns, partial.data());
    ForEachVector<double>(tile.columns, [&](auto lanes, int64_t i) HWY_ATTR {
      lanes.Store(Join<kFold>(lanes.Load(totals + i), LoadAs(Tag<double>(), &partial[i])),
                  totals + i);
    });
  }
}

ReduceMath ReduceTable(Fold fold, DType dtype) {
  return WithFloatType(dtype, [fold]<typename S>(S) {
    const std::array<ReduceMath, 3> by_fold = {{
        {IdentityOf(Fold::kSum), FoldRows<Fold::kSum, S>, FoldColumns<Fold::kSum, S>},
        {IdentityOf(Fold::kMax), FoldRows<Fold::kMax, S>, FoldColumns<Fold::kMax, S>},
        {IdentityOf(Fold::kMin), FoldRows<Fold::kMin, S>, FoldColumns<Fold::kMin, S>},
    }};
    return by_fold.at(static_cast<size_t>(fold));
  });
}

}  // namespace
}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kjudge {
HWY_EXPORT(ReduceTable);
ReduceMath ReduceMathOf(Fold fold, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(ReduceTable)(fold, dtype);
}
}  // namespace kjudge
#endif
