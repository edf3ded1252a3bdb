#include "kernels/cpu/simd/sum_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/sum_math.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {
namespace {

float Sum(const float* x, int64_t count) {
  // Four chains hide the latency of an add.
  Vector a = Splat(0);
  Vector b = a;
  Vector c = a;
  Vector d = a;
  int64_t i = 0;
  for (; i <= count - (4 * Lanes()); i += 4 * Lanes()) {
    a = hn::Add(a, Whole::Load(x + i));
    b = hn::Add(b, Whole::Load(x + i + Lanes()));
    c = hn::Add(c, Whole::Load(x + i + (2 * Lanes())));
    d = hn::Add(d, Whole::Load(x + i + (3 * Lanes())));
  }
  ForEachVector(count - i,
                [&](auto lanes, int64_t j) HWY_ATTR { a = hn::Add(a, lanes.Load(x + i + j)); });
  return Total(hn::Add(hn::Add(a, b), hn::Add(c, d)));
}

void Accumulate(const float* x, float* totals, int64_t count) {
  ForEachVector(count, [=](auto lanes, int64_t i) HWY_ATTR {
    lanes.Store(hn::Add(lanes.Load(totals + i), lanes.Load(x + i)), totals + i);
  });
}

SumMath Table() { return {.sum = Sum, .accumulate = Accumulate}; }

}  // namespace
}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kjudge {
HWY_EXPORT(Table);
SumMath BestSumMath() { return HWY_DYNAMIC_DISPATCH(Table)(); }
}  // namespace kjudge
#endif
