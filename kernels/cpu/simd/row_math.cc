#include "kernels/cpu/simd/row_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/row_math.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/exponential-inl.h"
#include "kernels/cpu/simd/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {
namespace {

// Each pass over a row ends in a chain of slow steps that the next pass needs. So short rows go
// through each pass several at a time, and one's chain hides behind another's loop.
constexpr int64_t kMostRowsTogether = 8;
constexpr int64_t kElementsTogether = 2048;

template <typename S>
struct RowGroup {
  const S* first;
  int64_t step;
  S* first_output;
  int64_t width;
  int64_t rows;

  const S* x(int64_t row) const { return first + (row * step); }
  S* output(int64_t row) const { return first_output + (row * width); }

  // Called in the busiest pass, to fetch what the next group reads and writes meanwhile.
  HWY_INLINE void FetchNext(int64_t row, int64_t i) const {
    Prefetch(x(row) + i, rows * step * int64_t{sizeof(S)});
    Prefetch(output(row) + i, rows * width * int64_t{sizeof(S)});
  }
};

template <typename S, void (*kFinish)(const RowGroup<S>, const RowBand&)>
void ForEachGroup(const RowBand& band) {
  const int64_t width = band.x.columns;
  const int64_t together = std::clamp<int64_t>(kElementsTogether / width, 1, kMostRowsTogether);
  for (int64_t row = 0; row < band.x.rows; row += together) {
    kFinish({static_cast<const S*>(band.x.first) + (row * band.x.row_step), band.x.row_step,
             static_cast<S*>(band.output) + (row * width), width,
             std::min(together, band.x.rows - row)},
            band);
  }
}

template <typename S, bool kCoarse>
void Softmax(const RowGroup<S> group, const RowBand& /*band*/) {
  using T = Compute<S>;
  // A half output is rounded once, so its exponentials wait here, or are taken again if too many.
  constexpr bool kHalf = std::is_enum_v<S>;
  std::array<T, kHalf ? 4 * kElementsTogether : 1> waiting;
  const bool kept = !kHalf || group.width <= std::ssize(waiting);
  const auto exponentials = [&](int64_t row) {
    if constexpr (kHalf) {
      return waiting.data() + (row * group.width);
    } else {
      return group.output(row);
    }
  };
  std::array<T, kMostRowsTogether> largest;
  std::array<T, kMostRowsTogether> scale;
  for (int64_t row = 0; row < group.rows; ++row)
    largest[row] = LargestInRow(group.x(row), group.width);
  for (int64_t row = 0; row < group.rows; ++row) {
    const Vec<T> shift = Splat(largest[row]);
    scale[row] = 1 / SumOverRow<T>(group.width, [&](auto lanes, int64_t i) HWY_ATTR {
                   group.FetchNext(row, i);
                   const Vec<T> e = QuickExp<kCoarse>(hn::Sub(lanes.Load(group.x(row) + i), shift));
                   if (kept) lanes.Store(e, exponentials(row) + i);
                   return e;
                 });
  }
  for (int64_t row = 0; row < group.rows; ++row) {
    const Vec<T> shift = Splat(largest[row]);
    const Vec<T> factor = Splat(scale[row]);
    ForEachVectorInChains<T>(0, group.width, [&](auto lanes, int64_t i, int) HWY_ATTR {
      const Vec<T> e = kept ? lanes.Load(exponentials(row) + i)
                            : QuickExp<kCoarse>(hn::Sub(lanes.Load(group.x(row) + i), shift));
      lanes.Store(hn::Mul(e, factor), group.output(row) + i);
    });
  }
}

// A tiny eps must not overflow the scale of a constant row, and turn its zeros into NaN.
template <typename T>
T InverseRoot(Wider<T> variance, double epsilon) {
  const Wider<T> scale = 1 / std::sqrt(variance + epsilon);
  return std::isinf(scale) ? scale : std::min<Wider<T>>(scale, std::numeric_limits<T>::max());
}

// The mean is centre + residual, kept apart so that nearly equal values lose no precision.
template <typename T>
struct Normalisation {
  T centre;
  T residual;
  T scale;
};

template <typename S, typename T = Compute<S>>
HWY_INLINE Normalisation<T> NormalisationAbout(const RowGroup<S>& group, int64_t row, T centre,
                                               double epsilon) {
  Wider<T> first = 0;
  Wider<T> second = 0;
  for (int64_t begin = 0; begin < group.width; begin += kRowStretch<T>) {
    Chains<T> sums = ChainsOf<T>(0);
    Chains<T> squares = sums;
    ForEachVectorInChains<T>(begin, std::min(group.width, begin + kRowStretch<T>),
                             [&](auto lanes, int64_t i, int chain) HWY_ATTR {
                               if (chain % 2 == 0) group.FetchNext(row, i);
                               const Vec<T> deviation =
                                   lanes.Or(hn::Sub(lanes.Load(group.x(row) + i), Splat(centre)),
                                            Splat<T>(0));
                               sums[chain] = hn::Add(sums[chain], deviation);
                               squares[chain] = hn::MulAdd(deviation, deviation, squares[chain]);
                             });
    first += TotalOf<T>(sums);
    second += TotalOf<T>(squares);
  }
  const Wider<T> residual = first / group.width;
  const Wider<T> variance = std::max<Wider<T>>((second / group.width) - (residual * residual), 0);
  return {centre, static_cast<T>(residual), InverseRoot<T>(variance, epsilon)};
}

template <typename S>
void LayerNorm(const RowGroup<S> group, const RowBand& band) {
  using T = Compute<S>;
  const auto* weight = static_cast<const S*>(band.weight);
  const auto* bias = static_cast<const S*>(band.bias);
  std::array<Normalisation<T>, kMostRowsTogether> by;
  for (int64_t row = 0; row < group.rows; ++row) {
    const auto term = [&](auto lanes, int64_t i) HWY_ATTR { return lanes.Load(group.x(row) + i); };
    by[row].centre = SumOverRow<T>(group.width, term) / group.width;
  }
  for (int64_t row = 0; row < group.rows; ++row)
    by[row] = NormalisationAbout(group, row, by[row].centre, band.epsilon);
  for (int64_t row = 0; row < group.rows; ++row) {
    const auto [centre, residual, scale] = by[row];
    ForEachVectorInChains<T>(0, group.width, [&](auto lanes, int64_t i, int) HWY_ATTR {
      const Vec<T> deviation =
          hn::Sub(hn::Sub(lanes.Load(group.x(row) + i), Splat(centre)), Splat(residual));
      lanes.Store(hn::MulAdd(hn::Mul(deviation, Splat(scale)), lanes.Load(weight + i),
                             lanes.Load(bias + i)),
                  group.output(row) + i);
    });
  }
}

template <typename S>
void RmsNorm(const RowGroup<S> group, const RowBand& band) {
  using T = Compute<S>;
  const auto* weight = static_cast<const S*>(band.weight);
  std::array<T, kMostRowsTogether> scale;
  for (int64_t row = 0; row < group.rows; ++row) {
    const Wider<T> squares = SumOverRow<T>(group.width, [&](auto lanes, int64_t i) HWY_ATTR {
      const Vec<T> x = lanes.Load(group.x(row) + i);
      return hn::Mul(x, x);
    });
    scale[row] = InverseRoot<T>(squares / group.width, band.epsilon);
  }
  for (int64_t row = 0; row < group.rows; ++row) {
    const Vec<T> factor = Splat(scale[row]);
    ForEachVectorInChains<T>(0, group.width, [&](auto lanes, int64_t i, int) HWY_ATTR {
      lanes.Store(hn::Mul(hn::Mul(lanes.Load(group.x(row) + i), factor), lanes.Load(weight + i)),
                  group.output(row) + i);
    });
  }
}

RowMath RowTable(DType dtype) {
  return WithFloatType(dtype, []<typename S>(S) {
    return RowMath{.softmax = ForEachGroup<S, Softmax<S, false>>,
                   .coarse_softmax = ForEachGroup<S, Softmax<S, std::is_same_v<S, float>>>,
                   .layer_norm = ForEachGroup<S, LayerNorm<S>>,
                   .rms_norm = ForEachGroup<S, RmsNorm<S>>};
  });
}

}  // namespace
}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kjudge {
HWY_EXPORT(RowTable);
RowMath RowMathOf(DType dtype) { return HWY_DYNAMIC_DISPATCH(RowTable)(dtype); }
}  // namespace kjudge
#endif
