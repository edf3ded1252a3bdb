#include "kernels/judge/expectation.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "absl/strings/str_format.h"
#include "kernels/base/checked_math.h"
#include "kernels/core/op.h"
#include "kernels/core/ops/rows.h"
#include "kernels/judge/yardstick.h"

namespace kjudge {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double CostOfEach(const CheckedProblem& problem) {
  const auto count =
      static_cast<double>(std::max<int64_t>(ElementCount(problem.output().shape), 1));
  return (problem.inference().flops / count) + 16;
}

// These references do a whole row's work for any output of it.
bool WorksByRows(const CheckedProblem& problem) {
  const OpClass op_class = problem.definition().op_class;
  return op_class == OpClass::kRow || op_class == OpClass::kAttention;
}

// Runs of outputs: the first, the last, and one at random from each stretch between them.
std::vector<int64_t> IndicesToCheck(const CheckedProblem& problem, uint64_t seed, double budget) {
  const int64_t count = ElementCount(problem.output().shape);
  if (count == 0) return {};
  const bool usual = budget >= Expectation::kUsualBudget;
  const int64_t affordable =
      std::max<int64_t>(SaturatingRound(budget / CostOfEach(problem)), usual ? 32 : 1);
  const int64_t longest =
      WorksByRows(problem) ? std::min<int64_t>(RowShapeOf(problem.output()).width, 4096) : 4;
  const int64_t run = usual ? longest : std::clamp<int64_t>(affordable / 3, 1, longest);
  const int64_t runs = std::max<int64_t>((affordable / run) - (usual ? 0 : 2), 1);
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
                                                 uint64_t seed, double budget) {
  Expectation expectation;
  expectation.problem_ = std::make_shared<const CheckedProblem>(problem);
  KJ_ASSIGN_OR_RETURN(expectation.reference_, ReferenceFor(*expectation.problem_, buffers));
  expectation.dtype_ = problem.output().dtype;
  expectation.count_ = ElementCount(problem.output().shape);
  expectation.scale_ = SmallestNormalOf(expectation.dtype_);
  for (const int64_t index : IndicesToCheck(problem, seed, budget)) expectation.Include(index);
  if (!expectation.sampled() && !problem.output().shape.empty())
    expectation.width_ = problem.output().shape.back();
  return expectation;
}

double Expectation::LeastBudget(const CheckedProblem& problem) {
  constexpr int64_t kFewestRuns = 3;
  // A run may begin in one row and end in the next.
  const int64_t each = WorksByRows(problem) ? 2 * RowShapeOf(problem.output()).width : 1;
  return CostOfEach(problem) *
         static_cast<double>(std::min(kFewestRuns * each, ElementCount(problem.output().shape)));
}

void Expectation::Include(int64_t index) {
  if (!sampled()) return;
  const ExactValue exact = reference_(index);
  values_.push_back({index, exact.value, exact.typical});
  if (!std::isfinite(exact.value)) return;
  // A result that overflows must not excuse errors in the others.
  scale_ = std::max({scale_, std::abs(WithinRange(dtype_, exact.value)), exact.typical});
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

std::string Expectation::Describe(const void* output, const Expected& expected) const {
  return absl::StrFormat("output %d is %.7Lg, not %.7Lg", expected.index,
                         LoadElement(dtype_, output, expected.index), expected.value);
}

// The exact reference knows how far rounding could move it: by the size of its terms.
void Expectation::Measure(const void* output, double least_unit, Discrepancy& found) const {
  double unit = least_unit;
  for (const DType dtype : problem_->dtypes()) unit = std::max(unit, UnitOf(dtype));
  std::vector<double> exact;
  std::vector<double> moved;
  std::vector<double> actual;
  for (const Expected& expected : values_) {
    const Wide value = WithinRange(dtype_, expected.value);
    exact.push_back(static_cast<double>(value));
    moved.push_back(
        static_cast<double>(value + (Yardstick::kUnitsAllowed * unit * expected.typical)));
    actual.push_back(
        static_cast<double>(WithinRange(dtype_, LoadElement(dtype_, output, expected.index))));
  }
  Yardstick yardstick(std::move(exact), width_, unit, SmallestNormalOf(dtype_));
  yardstick.NoteMovement(moved);
  const Reading reading = yardstick.Read(actual);
  found.excess = reading.excess;
  found.furthest_index = values_[reading.worst_element].index;
  found.furthest = Describe(output, values_[reading.worst_element]);
}

Discrepancy Expectation::Compare(const void* output, double least_unit) const {
  std::optional<Expected> worst = sampled() ? FindStrayNotFinite(output) : std::nullopt;
  Wide largest = worst ? Wide{kInfinity} : 0;
  for (const Expected& expected : values_) {
    if (const Wide difference = Difference(output, expected); difference > largest) {
      largest = difference;
      worst = expected;
    }
  }
  if (!worst) return {};
  Discrepancy found{static_cast<double>(largest / scale_), Describe(output, *worst), kInfinity};
  found.furthest = found.worst;
  found.furthest_index = worst->index;
  if (UnitOf(dtype_) > 0 && std::isfinite(largest)) Measure(output, least_unit, found);
  return found;
}

}  // namespace kjudge
