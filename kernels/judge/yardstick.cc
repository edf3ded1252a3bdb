#include "kernels/judge/yardstick.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"

namespace kjudge {
namespace {

constexpr size_t kShortestLine = 8;  // A shorter row or column has no size of its own.

double FiniteOrZero(double value) { return std::isfinite(value) ? value : 0; }

struct SizeTally {
  double roots = 0;
  double squares = 0;
  double count = 0;

  void Add(double root, double square) {
    roots += root;
    squares += square;
    ++count;
  }

  // The root mean square; or what the mean square root says of it, which outliers hardly raise.
  double Typical() const {
    constexpr double kToDeviation = 1.48;  // For normal values.
    const double mean_root = roots / std::max(count, 1.0);
    const double robust = kToDeviation * mean_root * mean_root;
    return squares > 0 ? std::min(robust, std::sqrt(squares / count)) : robust;
  }
};

// Short lines scatter more, so each gets some slack.
void NoteWorstLine(const char* kind, const std::vector<double>& squares, size_t length,
                   Reading& reading) {
  constexpr double kSlack = 4;
  if (length < kShortestLine || squares.empty()) return;
  const auto worst = std::ranges::max_element(squares);
  const auto count = static_cast<double>(length);
  const double excess = std::sqrt(*worst / (count + (kSlack * std::sqrt(count))));
  if (excess <= reading.excess) return;
  reading.excess = excess;
  reading.where = absl::StrCat("in ", kind, " ", worst - squares.begin());
}

}  // namespace

double UnitOf(DType dtype) {
  switch (dtype) {
    case DType::kF64:
      return 0x1p-34;
    case DType::kF32:
      return 0x1p-17;
    case DType::kF16:
    case DType::kBF16:
      return RoundingErrorOf(dtype);
    default:
      return 0;
  }
}

Yardstick::Yardstick(std::vector<double> expected, int64_t width, double unit,
                     double smallest_normal, double movements_allowed)
    : expected_(std::move(expected)),
      width_(std::max<int64_t>(width, 1)),
      height_(expected_.size() / width_),
      unit_(unit),
      smallest_normal_(smallest_normal),
      movements_allowed_(movements_allowed),
      low_mask_(-std::numeric_limits<double>::infinity()),
      high_mask_(std::numeric_limits<double>::infinity()) {
  constexpr double kMaskMagnitude = 9e3;  // -1e4 is the smallest in common use, and bf16 rounds it.
  double low = 0;
  double high = 0;
  for (const double value : expected_) {
    low = std::min(low, FiniteOrZero(value));
    high = std::max(high, FiniteOrZero(value));
  }
  if (low <= -kMaskMagnitude) low_mask_ = 0.99 * low;
  if (high >= kMaskMagnitude) high_mask_ = 0.99 * high;
  for (const double value : expected_) {
    if (value > low_mask_ && value < high_mask_) largest_ = std::max(largest_, std::abs(value));
  }
  if (largest_ == 0) largest_ = std::max(high, -low);
  sizes_ = SizesOf(expected_);
}

double Yardstick::Sizes::At(size_t row, size_t column) const {
  return (by_row.empty() ? overall : by_row[row]) * (by_column.empty() ? 1 : by_column[column]);
}

Yardstick::Sizes Yardstick::SizesOf(const std::vector<double>& values) const {
  constexpr double kLeastRow = 1.0 / 8;  // Of a typical one.
  SizeTally whole;
  std::vector<SizeTally> rows(width_ >= kShortestLine ? height_ : 0);
  std::vector<SizeTally> columns(height_ >= kShortestLine ? width_ : 0);
  for (size_t row = 0, i = 0; row < height_; ++row) {
    for (size_t column = 0; column < width_; ++column, ++i) {
      const bool unmasked = expected_[i] > low_mask_ && expected_[i] < high_mask_;
      if (!unmasked || (expected_[i] == 0 && values[i] == 0)) continue;
      const double root = std::sqrt(std::abs(values[i]));
      const double square = values[i] * values[i];
      whole.Add(root, square);
      if (!rows.empty()) rows[row].Add(root, square);
      if (!columns.empty()) columns[column].Add(root, square);
    }
  }
  Sizes sizes{.overall = whole.Typical()};
  for (const SizeTally& row : rows)
    sizes.by_row.push_back(std::max(row.Typical(), kLeastRow * sizes.overall));
  if (sizes.overall == 0) return sizes;
  for (const SizeTally& column : columns)
    sizes.by_column.push_back(std::max(column.Typical() / sizes.overall, 1.0));
  return sizes;
}

void Yardstick::NoteMovement(std::span<const double> moved) {
  movement_.resize(expected_.size());
  for (size_t i = 0; i < expected_.size(); ++i)
    movement_[i] = std::max(movement_[i], FiniteOrZero(std::abs(moved[i] - expected_[i])));
  movement_sizes_ = SizesOf(movement_);
}

double Yardstick::AllowanceAt(size_t row, size_t column) const {
  const size_t i = (row * width_) + column;
  const double size =
      std::max({FiniteOrZero(std::abs(expected_[i])), sizes_.At(row, column), smallest_normal_});
  const double allowance = size * kUnitsAllowed * unit_;
  if (movement_.empty()) return allowance;
  // One element's movement may be small by chance, so its neighbours' count too.
  const double moved = std::max(movement_[i], movement_sizes_.At(row, column));
  return std::max(allowance, moved * movements_allowed_);
}

Reading Yardstick::Read(std::span<const double> actual) const {
  constexpr double kWorstElement = 6;  // In allowances.
  Reading reading{.where = "as a whole"};
  std::vector<double> rows(height_);
  std::vector<double> columns(width_);
  double total = 0;
  double worst = 0;
  for (size_t row = 0, i = 0; row < height_; ++row) {
    for (size_t column = 0; column < width_; ++column, ++i) {
      const double difference = FiniteOrZero(std::abs(actual[i] - expected_[i]));
      if (difference == 0) continue;
      const double error = std::min(difference / AllowanceAt(row, column), 1e9);
      reading.largest_difference = std::max(reading.largest_difference, difference);
      if (error > worst) reading.worst_element = static_cast<int64_t>(i);
      worst = std::max(worst, error);
      total += error * error;
      rows[row] += error * error;
      columns[column] += error * error;
    }
  }
  reading.excess = std::sqrt(total / std::max(static_cast<double>(expected_.size()), 1.0));
  if (worst / kWorstElement > reading.excess) {
    reading.excess = worst / kWorstElement;
    reading.where = absl::StrCat("at element ", reading.worst_element);
  }
  NoteWorstLine("row", rows, width_, reading);
  NoteWorstLine("column", columns, height_, reading);
  return reading;
}

}  // namespace kjudge
