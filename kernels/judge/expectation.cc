#include "kernels/judge/expectation.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "absl/strings/str_format.h"
#include "kernels/core/checked_math.h"
#include "kernels/core/op.h"
#include "kernels/core/ops/rows.h"

namespace kjudge {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Runs of outputs: the first, the last, and one at random from each stretch between them.
std::vector<int64_t> IndicesToCheck(const CheckedProblem& problem, uint64_t seed) {
  constexpr double kBudget = 6e6;  // In flops of the reference: some tens of milliseconds.
  const int64_t count = ElementCount(problem.output().shape);
  if (count == 0) return {};
  const double cost_each = (problem.inference().flops / static_cast<double>(count)) + 16;
  const int64_t affordable = std::max<int64_t>(SaturatingRound(kBudget / cost_each), 32);
  // These references do a whole row's work for any output of it.
  const OpClass op_class = problem.definition().op_class;
  const int64_t run = op_class == OpClass::kRow || op_class == OpClass::kAttention
                          ? std::min<int64_t>(RowShapeOf(problem.output()).width, 4096)
                          : 4;
  const int64_t runs = std::max<int64_t>(affordable / run, 1);
  std::vector<int64_t> indices;
  const auto add = [&indices](int64_t first, int64_t length) {
    for (int64_t i = 0; i < length; ++i) indices.push_back(first + i);
  };
  if (count <= (runs + 2) * run) {
    add(0, count);
    return indices;
  }
  std::mt19937_64 random(seed);
  const int64_t stretch = (count - 2 * run) / runs;
  add(0, run);
  for (int64_t i = 0; i < runs; ++i) {
    add(run + (i * stretch) + std::uniform_int_distribution<int64_t>(0, stretch - run)(random),
        run);
  }
  add(count - run, run);
  return indices;
}

// A dtype's infinity counts as one more step past its largest value.
Wide WithinRange(DType dtype, Wide value) {
  if (!IsFloat(dtype)) return value;
  const Wide limit = 4 / Wide{SmallestNormalOf(dtype)};
  return std::clamp(value, -limit, limit);
}

template <typename Bits>
int64_t FirstWithAllOf(Bits exponent, const void* data, int64_t count) {
  const auto* bits = static_cast<const Bits*>(data);
  return std::find_if(bits, bits + count, [=](Bits b) { return (b & exponent) == exponent; }) -
         bits;
}

// The index of the first infinity or NaN, or `count`.
int64_t FirstNotFinite(DType dtype, const void* data, int64_t count) {
  switch (dtype) {
    case DType::kF64:
      return FirstWithAllOf<uint64_t>(0x7FF0'0000'0000'0000, data, count);
    case DType::kF32:
      return FirstWithAllOf<uint32_t>(0x7F80'0000, data, count);
    case DType::kF16:
      return FirstWithAllOf<uint16_t>(0x7C00, data, count);
    case DType::kBF16:
      return FirstWithAllOf<uint16_t>(0x7F80, data, count);
    default:
      return count;
  }
}

}  // namespace

absl::StatusOr<Expectation> Expectation::Compute(const CheckedProblem& problem,
                                                 std::span<const void* const> buffers,
                                                 uint64_t seed) {
  Expectation expectation;
  expectation.problem_ = std::make_shared<const CheckedProblem>(problem);
  KJ_ASSIGN_OR_RETURN(expectation.reference_, ReferenceFor(*expectation.problem_, buffers));
  expectation.dtype_ = problem.output().dtype;
  expectation.count_ = ElementCount(problem.output().shape);
  expectation.scale_ = SmallestNormalOf(expectation.dtype_);
  for (const int64_t index : IndicesToCheck(problem, seed)) {
    const ExactValue exact = expectation.reference_(index);
    expectation.values_.push_back({index, exact.value});
    if (!std::isfinite(exact.value)) continue;
    // A result that overflows must not excuse errors in the others.
    const Wide size = std::abs(WithinRange(expectation.dtype_, exact.value));
    expectation.scale_ = std::max({expectation.scale_, size, exact.typical});
  }
  return expectation;
}

Wide Expectation::Difference(const void* output, const Expected& expected) const {
  Wide actual = LoadElement(dtype_, output, expected.index);
  Wide exact = expected.value;
  if (actual == exact || (std::isnan(actual) && std::isnan(exact))) return 0;
  if (std::isfinite(exact)) {
    actual = WithinRange(dtype_, actual);
    exact = WithinRange(dtype_, exact);
  }
  return std::isnan(actual - exact) ? Wide{kInfinity} : std::abs(actual - exact);
}

// Some outputs are rightly not finite, so the first few that are not get a reference of their own.
std::optional<Expectation::Expected> Expectation::FindStrayNotFinite(const void* output) const {
  constexpr int kMostLooked = 16;
  int64_t index = -1;
  for (int looked = 0; looked < kMostLooked; ++looked) {
    ++index;
    index += FirstNotFinite(
        dtype_, static_cast<const std::byte*>(output) + (index * BytesOf(dtype_)), count_ - index);
    if (index == count_) break;
    const Expected expected{index, reference_(index).value};
    if (Difference(output, expected) > 64) return expected;  // Two steps of f16 at its largest.
  }
  return std::nullopt;
}

Discrepancy Expectation::Compare(const void* output) const {
  std::optional<Expected> worst = sampled() ? FindStrayNotFinite(output) : std::nullopt;
  Wide largest = worst ? Wide{kInfinity} : 0;
  for (const Expected& expected : values_) {
    if (const Wide difference = Difference(output, expected); difference > largest) {
      largest = difference;
      worst = expected;
    }
  }
  if (!worst) return {};
  return {static_cast<double>(largest / scale_),
          absl::StrFormat("output %d is %.7Lg, not %.7Lg", worst->index,
                          LoadElement(dtype_, output, worst->index), worst->value)};
}

}  // namespace kjudge
