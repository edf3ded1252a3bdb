#include "kernels/cpu/simd/target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/target.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {
namespace {

float MultiplyAdds(int64_t rounds, int64_t* flops) {
  // Enough independent chains to fill two pipelines of latency five.
  constexpr size_t kChains = 12;
  std::array<Vec<float>, kChains> chains{};
  for (size_t i = 0; i < kChains; ++i) chains[i] = Splat(static_cast<float>(i));
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Vec<float>& chain : chains) chain = hn::MulAdd(chain, Splat(0.5F), Splat(1.0F));
  }
  *flops = 2 * rounds * kLanes<float> * static_cast<int64_t>(kChains);
  float total = 0;
  for (const Vec<float> chain : chains) total += Total(chain);
  return total;
}

SimdTarget TargetTable() {
  return {.name = hwy::TargetName(HWY_TARGET), .multiply_adds = MultiplyAdds};
}

}  // namespace
}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kjudge {
HWY_EXPORT(TargetTable);
SimdTarget BestSimdTarget() { return HWY_DYNAMIC_DISPATCH(TargetTable)(); }
}  // namespace kjudge
#endif
