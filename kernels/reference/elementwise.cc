#include <numbers>

#include "kernels/reference/ops.h"

namespace kjudge {
namespace {

// An input read at an output's index.
class BroadcastReader {
 public:
  BroadcastReader(const CheckedProblem& problem, const ElementReaders& in, size_t input)
      : read_(in[input]),
        shape_(problem.output().shape),
        strides_(BroadcastStrides(problem.inputs()[input].shape, problem.inputs()[input].strides,
                                  shape_)) {}

  Wide operator[](int64_t index) const { return read_[OffsetOf(index, shape_, strides_)]; }

 private:
  ElementReader read_;
  Dims shape_;
  Dims strides_;
};

// Two's complement, in which integer arithmetic wraps.
uint64_t IntegerBits(Wide integer) { return static_cast<int64_t>(integer); }
Wide Wrapped(DType dtype, uint64_t bits) { return LoadElement(dtype, &bits, 0); }

Wide Truth(bool holds) { return holds ? 1 : 0; }

ReferenceRow Unary(absl::string_view op, Wide (*f)(Wide)) {
  return {op, [f](const CheckedProblem& problem, const ElementReaders& in) -> Reference {
            return [f, x = BroadcastReader(problem, in, 0)](int64_t index) {
              return ExactValue{f(x[index])};
            };
          }};
}

Reference BinaryReference(const CheckedProblem& problem, const ElementReaders& in,
                          std::function<Wide(Wide, Wide)> f) {
  return [f = std::move(f), a = BroadcastReader(problem, in, 0),
          b = BroadcastReader(problem, in, 1)](int64_t index) {
    return ExactValue{f(a[index], b[index])};
  };
}

ReferenceRow Binary(absl::string_view op, Wide (*f)(Wide, Wide)) {
  return {op, [f](const CheckedProblem& problem, const ElementReaders& in) {
            return BinaryReference(problem, in, f);
          }};
}

template <typename Operator>
ReferenceRow Arithmetic(absl::string_view op) {
  return {op, [](const CheckedProblem& problem, const ElementReaders& in) {
            return BinaryReference(problem, in, [dtype = problem.output().dtype](Wide a, Wide b) {
              return IsFloat(dtype) ? Operator()(a, b)
                                    : Wrapped(dtype, Operator()(IntegerBits(a), IntegerBits(b)));
            });
          }};
}

template <typename Operator>
ReferenceRow Comparison(absl::string_view op) {
  return Binary(op, [](Wide a, Wide b) { return Truth(Operator()(a, b)); });
}

Wide Remainder(Wide a, Wide b) {
  const Wide truncated = std::fmod(a, b);
  return truncated != 0 && (truncated < 0) != (b < 0) ? truncated + b : truncated;
}

Wide Logistic(Wide x) { return 1 / (1 + std::exp(-x)); }

Reference ConversionReference(const CheckedProblem& problem, const ElementReaders& in) {
  return [x = BroadcastReader(problem, in, 0), from = problem.inputs()[0].dtype,
          to = problem.output().dtype](int64_t index) {
    if (IsFloat(to)) return ExactValue{x[index]};
    return ExactValue{IsFloat(from) || to == DType::kBool ? RoundTo(to, x[index])
                                                          : Wrapped(to, IntegerBits(x[index]))};
  };
}

Reference WhereReference(const CheckedProblem& problem, const ElementReaders& in) {
  return [condition = BroadcastReader(problem, in, 0), a = BroadcastReader(problem, in, 1),
          b = BroadcastReader(problem, in, 2)](int64_t index) {
    return ExactValue{condition[index] != 0 ? a[index] : b[index]};
  };
}

}  // namespace

Wide Activate(Activation activation, Wide x) {
  const Wide root_two_over_pi = std::sqrt(2 / std::numbers::pi_v<Wide>);
  switch (activation) {
    case Activation::kRelu:
      return x < 0 ? 0 : x;
    case Activation::kGelu:
      return x * std::erfc(-x / std::numbers::sqrt2_v<Wide>) / 2;
    case Activation::kGeluTanh:  // (1 + tanh u) / 2, without its cancellation.
      return x * Logistic(2 * root_two_over_pi * (x + 0.044715L * x * x * x));
    case Activation::kSilu:
      return x * Logistic(x);
    case Activation::kNone:
      break;
  }
  return x;
}

std::vector<ReferenceRow> ElementwiseReferences() {
  return {
      Arithmetic<std::plus<>>("add"),
      Arithmetic<std::minus<>>("sub"),
      Arithmetic<std::multiplies<>>("mul"),
      Binary("div", [](Wide a, Wide b) { return a / b; }),
      Binary("maximum", [](Wide a, Wide b) { return a > b || std::isnan(a) ? a : b; }),
      Binary("minimum", [](Wide a, Wide b) { return a < b || std::isnan(a) ? a : b; }),
      Binary("pow", [](Wide a, Wide b) { return std::pow(a, b); }),
      Binary("rem", Remainder),
      Unary("relu", [](Wide x) { return Activate(Activation::kRelu, x); }),
      Unary("neg", [](Wide x) { return -x; }),
      Unary("sqr", [](Wide x) { return x * x; }),
      Unary("sqrt", [](Wide x) { return std::sqrt(x); }),
      Unary("rsqrt", [](Wide x) { return 1 / std::sqrt(x); }),
      Unary("recip", [](Wide x) { return 1 / x; }),
      Unary("abs", [](Wide x) { return std::abs(x); }),
      Unary("tanh", [](Wide x) { return std::tanh(x); }),
      Unary("exp", [](Wide x) { return std::exp(x); }),
      Unary("log", [](Wide x) { return std::log(x); }),
      Unary("sin", [](Wide x) { return std::sin(x); }),
      Unary("cos", [](Wide x) { return std::cos(x); }),
      Unary("sigmoid", Logistic),
      Unary("silu", [](Wide x) { return Activate(Activation::kSilu, x); }),
      Unary("gelu", [](Wide x) { return Activate(Activation::kGelu, x); }),
      Unary("gelu_tanh", [](Wide x) { return Activate(Activation::kGeluTanh, x); }),
      Unary("erf", [](Wide x) { return std::erf(x); }),
      Unary("step", [](Wide x) { return Truth(x > 0); }),
      Unary("floor", [](Wide x) { return std::floor(x); }),
      Unary("ceil", [](Wide x) { return std::ceil(x); }),
      Unary("round", [](Wide x) { return std::nearbyint(x); }),
      Unary("sign", [](Wide x) { return Truth(x > 0) - Truth(x < 0); }),
      Comparison<std::equal_to<>>("eq"),
      Comparison<std::not_equal_to<>>("ne"),
      Comparison<std::less<>>("lt"),
      Comparison<std::less_equal<>>("le"),
      Comparison<std::greater<>>("gt"),
      Comparison<std::greater_equal<>>("ge"),
      {"cast", ConversionReference},
      {"copy", ConversionReference},
      {"where", WhereReference},
  };
}

}  // namespace kjudge
