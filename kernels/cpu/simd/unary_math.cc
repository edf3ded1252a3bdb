#include "kernels/cpu/simd/unary_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/unary_math.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/functions-inl.h"
#include "kernels/cpu/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {
namespace {

// An op's arithmetic, for vectors of either width.
#define KJ_UNARY(Name, result)       \
  struct Name {                      \
    template <typename V>            \
    static HWY_INLINE V Apply(V x) { \
      return result;                 \
    }                                \
  }

// Highway's scalar rounding loses the sign of zero.
#undef KJ_ROUNDING
#if HWY_TARGET == HWY_SCALAR
#define KJ_ROUNDING(vector, scalar) V(std::scalar(x.raw))
#else
#define KJ_ROUNDING(vector, scalar) hn::vector(x)
#endif

template <typename V>
HWY_INLINE V OneWhereAbove(V a, V b) {
  return hn::IfThenElseZero(hn::Gt(a, b), Like(a, 1));
}

// x (1 + tanh u) / 2 is x sigmoid(2u), which does not cancel for negative x.
template <bool kCoarse, typename V>
HWY_INLINE V GeluByTanh(V x) {
  constexpr double kFactor = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const V minus_twice_u = hn::Mul(x, Polynomial(hn::Mul(x, x), kFactor * 0.044715, kFactor));
  return OverOnePlusExp<kCoarse>(x, minus_twice_u);
}

KJ_UNARY(ReluOp, hn::IfThenZeroElse(hn::Lt(x, Like(x, 0)), x));  // Max would drop NaN.
KJ_UNARY(NegOp, hn::Neg(x));
KJ_UNARY(SqrOp, hn::Mul(x, x));
KJ_UNARY(SqrtOp, KJ_ROUNDING(Sqrt, sqrt));
KJ_UNARY(RsqrtOp, hn::Div(Like(x, 1), SqrtOp::Apply(x)));
KJ_UNARY(RecipOp, hn::Div(Like(x, 1), x));
KJ_UNARY(AbsOp, hn::AndNot(hn::SignBit(hn::DFromV<V>()), x));
KJ_UNARY(TanhOp, Tanh(x));
KJ_UNARY(ExpOp, Exp(x));
KJ_UNARY(LogOp, Log(x));
KJ_UNARY(SinOp, sleef::Sin(x));
KJ_UNARY(CosOp, sleef::Cos(x));
KJ_UNARY(SigmoidOp, OverOnePlusExp<false>(Like(x, 1), hn::Neg(x)));
KJ_UNARY(CoarseSigmoidOp, OverOnePlusExp<true>(Like(x, 1), hn::Neg(x)));
KJ_UNARY(SiluOp, OverOnePlusExp<false>(x, hn::Neg(x)));
KJ_UNARY(CoarseSiluOp, OverOnePlusExp<true>(x, hn::Neg(x)));
KJ_UNARY(GeluOp, hn::Mul(x, NormalCdf(x)));
KJ_UNARY(GeluTanhOp, GeluByTanh<false>(x));
KJ_UNARY(CoarseGeluTanhOp, GeluByTanh<true>(x));
KJ_UNARY(ErfOp, Erf(x));
KJ_UNARY(StepOp, OneWhereAbove(x, Like(x, 0)));
KJ_UNARY(FloorOp, KJ_ROUNDING(Floor, floor));
KJ_UNARY(CeilOp, KJ_ROUNDING(Ceil, ceil));
KJ_UNARY(RoundOp, KJ_ROUNDING(Round, nearbyint));
KJ_UNARY(SignOp, hn::Sub(OneWhereAbove(x, Like(x, 0)), OneWhereAbove(Like(x, 0), x)));

// One whose speed is set by how long each step waits for the last.
template <typename Op>
struct Long : Op {
  static constexpr bool kIsLong = true;
};

template <typename Op, typename S>
constexpr MapFunction kUnary = Map<Op, S, S, 0>;

template <typename Op>
constexpr MapMath UnaryRow(absl::string_view op, double roundings, MapFunction coarse = nullptr) {
  return {op,
          roundings,
          {kUnary<Op, float>, kUnary<Op, double>, kUnary<Op, F16>, kUnary<Op, BF16>},
          coarse};
}

std::span<const MapMath> UnaryTable() {
  static constexpr std::array kTable = {
      UnaryRow<ReluOp>("relu", 0),
      UnaryRow<NegOp>("neg", 0),
      UnaryRow<SqrOp>("sqr", 1),
      UnaryRow<SqrtOp>("sqrt", 1),
      UnaryRow<RsqrtOp>("rsqrt", 2),
      UnaryRow<RecipOp>("recip", 1),
      UnaryRow<AbsOp>("abs", 0),
      UnaryRow<TanhOp>("tanh", 6),
      UnaryRow<ExpOp>("exp", 3),
      UnaryRow<LogOp>("log", 4),
      UnaryRow<SinOp>("sin", 3),
      UnaryRow<CosOp>("cos", 3),
      UnaryRow<SigmoidOp>("sigmoid", 8, kUnary<CoarseSigmoidOp, float>),
      UnaryRow<Long<SiluOp>>("silu", 8, kUnary<CoarseSiluOp, float>),
      UnaryRow<Long<GeluOp>>("gelu", 64),  // 1 + erf cancels, as it does in PyTorch.
      UnaryRow<Long<GeluTanhOp>>("gelu_tanh", 24, kUnary<CoarseGeluTanhOp, float>),
      UnaryRow<ErfOp>("erf", 4),
      UnaryRow<StepOp>("step", 0),
      UnaryRow<FloorOp>("floor", 0),
      UnaryRow<CeilOp>("ceil", 0),
      UnaryRow<RoundOp>("round", 0),
      UnaryRow<SignOp>("sign", 0),
  };
  return kTable;
}

}  // namespace
}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kjudge {
HWY_EXPORT(UnaryTable);
std::span<const MapMath> UnaryMath() { return HWY_DYNAMIC_DISPATCH(UnaryTable)(); }
}  // namespace kjudge
#endif
