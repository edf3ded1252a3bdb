#include "client/local/op_check.h"

#include <algorithm>
#include <cmath>
#include <new>
#include <system_error>

#include "absl/strings/str_format.h"
#include "client/local/op_values.h"
#include "kernels/base/status.h"
#include "kernels/reference/element.h"

namespace kjudge {
namespace {

Verdict WrongBecause(std::string reason) {
  return {.failure = Failure::kWrong, .reason = std::move(reason)};
}

// An output has no shape, but its rows are most likely as long as an input's.
int64_t LikelyWidth(const CheckedProblem& problem, int64_t count) {
  int64_t width = count;
  for (const Operand& input : problem.inputs()) {
    if (!input.shape.empty() && input.shape.back() > 1 && count % input.shape.back() == 0)
      width = input.shape.back();
  }
  return width;
}

// Whether they have come through a half type, so that their own dtype overstates their precision.
bool WereRounded(std::span<const double> values) {
  return std::ranges::all_of(values, [](double value) {
    int exponent = 0;
    const double digits = std::frexp(value, &exponent) * 2048;
    return !std::isfinite(value) || digits == std::round(digits);
  });
}

}  // namespace

absl::Status OpCheck::Allocate(size_t output_bytes) {
  fresh_.resize(originals_.size());
  for (const InputBuffer original : originals_) {
    const size_t skew = reinterpret_cast<uintptr_t>(original.data()) % kFullAlignment;
    KJ_ASSIGN_OR_RETURN(GuardedBuffer copy,
                        GuardedBuffer::Allocate(static_cast<int64_t>(skew + original.size()),
                                                kPoison, static_cast<int>(copies_.size())));
    inputs_.emplace_back(places_.emplace_back(copy.bytes().subspan(skew)));
    copies_.push_back(std::move(copy));
  }
  KJ_ASSIGN_OR_RETURN(GuardedBuffer output,
                      GuardedBuffer::Allocate(static_cast<int64_t>(output_bytes), kOutputGuard,
                                              static_cast<int>(copies_.size())));
  output_ = std::make_unique<GuardedBuffer>(std::move(output));
  return absl::OkStatus();
}

absl::Status OpCheck::Begin(const OpVariant& reference, size_t output_bytes) {
  reference_ = &reference;
  std::vector<size_t> indices;
  for (size_t i = 0; i < originals_.size(); ++i) {
    const Operand& input = problem_.inputs()[i];
    if (UnitOf(input.dtype) == 0 && IsBlank(input, originals_[i].data())) indices.push_back(i);
  }
  if (!indices.empty()) {
    postponement_ = {"no values can be invented for a constant input", std::move(indices)};
    return absl::OkStatus();
  }
  KJ_RETURN_IF_ERROR(Allocate(output_bytes));
  KJ_RETURN_IF_ERROR(RunOnTellingValues());
  if (reference_error_.ok() && !postponement_ && !ShowsSomething())
    postponement_ = {"its default variant left nothing that could be compared"};
  return absl::OkStatus();
}

// Takes the first kind of fresh values on which the reference stays finite, or else runs at all.
absl::Status OpCheck::RunOnTellingValues() {
  std::vector<size_t> blank;
  for (size_t i = 0; i < originals_.size(); ++i) {
    if (IsBlank(problem_.inputs()[i], originals_[i].data())) blank.push_back(i);
  }
  std::vector ranges = {FreshRange::kAny, FreshRange::kPositive, FreshRange::kNegative};
  const size_t kinds = ranges.size();
  for (size_t attempt = 0; attempt < ranges.size(); ++attempt) {
    for (const size_t i : blank) {
      fresh_[i].assign(originals_[i].begin(), originals_[i].end());
      FillFresh(problem_.inputs()[i], fresh_[i].data(), ranges[attempt], i);
    }
    KJ_ASSIGN_OR_RETURN(const Outcome outcome, Run(*reference_));
    if (blank.empty()) reference_error_ = outcome.status;
    if (outcome.status.ok()) KeepAsExpected();
    if (blank.empty() || (outcome.status.ok() && (attempt == kinds || !HasOverflowed())))
      return absl::OkStatus();
    if (outcome.status.ok() && ranges.size() == kinds)
      ranges.push_back(FreshRange{ranges[attempt]});
  }
  postponement_ = {"its default variant takes no values that could be invented", std::move(blank)};
  return absl::OkStatus();
}

absl::Status OpCheck::Call(const OpVariant& variant) const try {
  return variant.run(problem_, inputs_, output());
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("it ran out of memory");
} catch (const std::system_error& error) {
  return Error(absl::StatusCode::kResourceExhausted, "it threw: ", error.what());
} catch (const std::exception& error) {
  return Error(absl::StatusCode::kUnknown, "it threw: ", error.what());
} catch (...) {
  return absl::UnknownError("it threw");
}

absl::StatusOr<OpCheck::Outcome> OpCheck::Run(const OpVariant& variant, std::optional<int> nudge) {
  const auto source = [this](size_t i) {
    return fresh_[i].empty() ? originals_[i] : InputBuffer(fresh_[i]);
  };
  for (size_t i = 0; i < places_.size(); ++i) {
    std::ranges::copy(source(i), places_[i].begin());
    if (nudge) Nudge(problem_.inputs()[i], places_[i].data(), *nudge, i);
  }
  std::ranges::fill(output(), kPoison);
  KJ_RETURN_IF_ERROR(announce_(variant));
  Outcome outcome;
  const Elapsed elapsed = device_.Time([&] { outcome.status = Call(variant); });
  if (!nudge) last_call_ = elapsed;
  if (!output_->GuardsIntact()) outcome.damage = "it wrote past its output";
  output_->RestoreGuards();
  for (size_t i = 0; i < places_.size(); ++i) {
    if (copies_[i].GuardsIntact() && std::ranges::equal(places_[i], source(i))) continue;
    outcome.damage = "it changed an input";
    copies_[i].RestoreGuards();
    std::ranges::copy(source(i), places_[i].begin());
  }
  if (absl::IsResourceExhausted(outcome.status)) return outcome.status;
  return outcome;
}

void OpCheck::KeepAsExpected() {
  expected_.assign(output().begin(), output().end());
  dtype_ = options_.output_dtype.value_or(FloatDTypeOf(expected_, problem_).value_or(DType::kU8));
  yardstick_.reset();
  fine_yardstick_.reset();
  if (UnitOf(dtype_) == 0 || std::ssize(expected_) % BytesOf(dtype_) != 0) return;
  double unit = UnitOf(dtype_);
  for (const Operand& input : problem_.inputs()) unit = std::max(unit, UnitOf(input.dtype));
  std::vector<double> floats = FloatsIn(expected_, dtype_);
  const int64_t width = LikelyWidth(problem_, std::ssize(floats));
  constexpr double kFineMovementsAllowed = 10;
  if (UnitOf(dtype_) < unit && !WereRounded(floats))
    fine_yardstick_ = std::make_unique<Yardstick>(floats, width, UnitOf(dtype_),
                                                  SmallestNormalOf(dtype_), kFineMovementsAllowed);
  yardstick_ =
      std::make_unique<Yardstick>(std::move(floats), width, unit, SmallestNormalOf(dtype_));
}

bool OpCheck::HasOverflowed() const {
  // Much NaN reads as no float dtype at all.
  const DType dtype = yardstick_ || problem_.inputs().empty() ? dtype_ : problem_.inputs()[0].dtype;
  if (UnitOf(dtype) == 0) return false;
  const std::vector<double> floats = FloatsIn(expected_, dtype);
  const size_t size = BytesOf(dtype);
  for (size_t i = 0; i < floats.size(); ++i) {
    if (!(floats[i] < HUGE_VAL) &&
        !IsFilledWith(std::span(expected_).subspan(i * size, size), kPoison))
      return true;
  }
  return false;
}

bool OpCheck::ShowsSomething() const {
  if (!yardstick_) return !IsFilledWith(expected_, kPoison);
  return std::ranges::any_of(yardstick_->expected(), [](double v) { return std::isfinite(v); });
}

absl::StatusOr<Verdict> OpCheck::Judge(const OpVariant& variant) {
  KJ_ASSIGN_OR_RETURN(const Outcome outcome, Run(variant));
  if (!outcome.status.ok())
    return Verdict{.failure = Failure::kError, .reason = outcome.status.ToString()};
  if (!outcome.damage.empty()) return WrongBecause(outcome.damage);
  if (std::ranges::equal(output(), expected_)) return Verdict{};
  if (!yardstick_) {
    Verdict exact = CompareBytes();
    if (exact.passed()) return exact;
    KJ_ASSIGN_OR_RETURN(const bool is_rounding, IsQuantisedOtherwise());
    return is_rounding ? Verdict{} : exact;
  }
  const std::vector<double> actual = FloatsIn(output(), dtype_);
  if (std::string found = FindSpecialValue(actual); !found.empty()) return WrongBecause(found);
  return CompareFloats(actual);
}

std::string OpCheck::FindSpecialValue(std::span<const double> actual) const {
  const size_t size = BytesOf(dtype_);
  const auto is_unwritten = [size](std::span<const std::byte> bytes, size_t i) {
    return IsFilledWith(bytes.subspan(i * size, size), kPoison);
  };
  for (size_t i = 0; i < actual.size(); ++i) {
    const double wanted = yardstick_->expected()[i];
    const bool alike = (std::isfinite(wanted) && std::isfinite(actual[i])) || wanted == actual[i] ||
                       (std::isnan(wanted) && std::isnan(actual[i]));
    if (alike || is_unwritten(expected_, i)) continue;
    return absl::StrCat("its output differs from the reference's: element ", i,
                        is_unwritten(output(), i)
                            ? " is left unwritten"
                            : absl::StrCat(" is ", actual[i], ", not ", wanted));
  }
  return "";
}

absl::StatusOr<Verdict> OpCheck::CompareFloats(const std::vector<double>& actual) {
  // The reference is nudged again, in pairs, while the error is under these many allowances.
  constexpr std::array kWorthAnotherPair = {1e9, 50.0, 4.0, 4.0};
  for (;;) {
    Reading reading = yardstick_->Read(actual);
    if (reading.excess <= 1 && fine_yardstick_ && !WereRounded(actual))
      reading = fine_yardstick_->Read(actual);
    const double error = std::min(reading.largest_difference / yardstick_->largest(), 1e30);
    const std::string differs = absl::StrFormat(
        "its output differs from the reference's by up to %.3g", reading.largest_difference);
    if (reading.largest_difference == 0) return Verdict{};
    if (options_.max_error ? error <= *options_.max_error : reading.excess <= 1)
      return Verdict{.error = error};
    if (options_.max_error)
      return WrongBecause(absl::StrFormat("%s, an error above %.3g", differs, *options_.max_error));
    const size_t pairs = nudges_ / 2;
    if (pairs == kWorthAnotherPair.size() || reading.excess > kWorthAnotherPair.at(pairs)) {
      return WrongBecause(absl::StrFormat("%s, %.3g times what rounding explains %s", differs,
                                          reading.excess, reading.where));
    }
    for (const int last = nudges_ + 2; nudges_ < last; ++nudges_) {
      KJ_ASSIGN_OR_RETURN(const Outcome outcome, Run(*reference_, nudges_));
      if (!outcome.status.ok()) continue;
      const std::vector<double> moved = FloatsIn(output(), dtype_);
      yardstick_->NoteMovement(moved);
      if (fine_yardstick_) fine_yardstick_->NoteMovement(moved);
    }
  }
}

// Quantised floats may be one step apart, where a nudge moves the reference's own.
absl::StatusOr<bool> OpCheck::IsQuantisedOtherwise() {
  constexpr int kMostNudges = 8;
  if (!options_.output_dtype || (dtype_ != DType::kI8 && dtype_ != DType::kU8)) return false;
  std::vector<size_t> unexplained;
  Wide largest = 0;
  for (int64_t i = 0; i < std::ssize(expected_); ++i) {
    const Wide wanted = LoadElement(dtype_, expected_.data(), i);
    const Wide steps = std::abs(LoadElement(dtype_, output().data(), i) - wanted);
    if (steps > 1) return false;
    if (steps > 0) unexplained.push_back(i);
    largest = std::max(largest, wanted);
  }
  if (largest <= 1) return false;  // Flags are decisions, and a step between them is no rounding.
  for (int draw = 0; draw < kMostNudges && !unexplained.empty(); ++draw) {
    KJ_ASSIGN_OR_RETURN(const Outcome outcome, Run(*reference_, draw));
    if (outcome.status.ok())
      std::erase_if(unexplained, [this](size_t i) { return output()[i] != expected_[i]; });
  }
  return unexplained.empty();
}

// Integers must be equal, unless the caller allows an error. -1 cannot be told from unwritten.
Verdict OpCheck::CompareBytes() const {
  const int64_t count = std::ssize(expected_) / BytesOf(dtype_);
  Wide difference = 0;
  Wide largest = 0;
  const bool inexact = options_.max_error && options_.output_dtype && HasElementAccess(dtype_);
  for (int64_t i = 0; inexact && i < count; ++i) {
    const Wide wanted = LoadElement(dtype_, expected_.data(), i);
    difference = std::max(difference, std::abs(LoadElement(dtype_, output().data(), i) - wanted));
    largest = std::max(largest, std::abs(wanted));
  }
  if (largest > 0 && difference <= largest * options_.max_error.value_or(0))
    return {.error = static_cast<double>(difference / largest)};
  return WrongBecause(options_.output_dtype
                          ? "its output differs from the reference's"
                          : "its output differs from the reference's; if it is of floats, give "
                            "OpOptions::output_dtype");
}

}  // namespace kjudge
