#include "kernels/ranking/prediction/forecast.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "kernels/base/checked_math.h"

namespace kjudge {
namespace {

constexpr float kTolerance = 0.05F;

// For 1 or more, within 2e-5. Unlike std::log it vectorises.
float QuickLog(float x) {
  const auto bits = std::bit_cast<int32_t>(x);
  const auto fraction = std::bit_cast<float>((bits & 0x7F'FFFF) | 0x3F80'0000);
  const float t = (fraction - 1) / (fraction + 1);
  const float square = t * t;
  return (static_cast<float>((bits >> 23) - 127) * std::numbers::ln2_v<float>)+(
      t * (2 + square * (2.0F / 3 + square * (2.0F / 5 + square * (2.0F / 7)))));
}

// Losses are averaged on a scale that flattens past this, so that one bad neighbour does not
// outweigh many wins.
constexpr float kKnee = 0.1F;
constexpr float kFurthestBehind = 7;
float Flatten(float behind) { return kKnee * QuickLog(1 + (behind * (1 / kKnee))); }
float Unflatten(float flat) { return kKnee * (std::exp(flat / kKnee) - 1); }

// A kernel that few neighbours tried is drawn towards this, so that one lucky time is no winner.
constexpr float kUntriedBehind = 0.5F;
constexpr float kUntriedWeight = 0.015F;
// An imported kernel's limits are unknown, so where it is absent it may not apply.
constexpr float kAbsentLoss = 0.025F;
// A failure counts as ten times the best time.
constexpr float kFailureBehind = std::numbers::ln10_v<float>;

constexpr float kEnoughNeighbours = 8;

}  // namespace

std::optional<Forecast> Forecast::Make(const ShapeFamily& family, CoordinateSpan point,
                                       std::span<const ImplId* const> kernels,
                                       const std::string& left_out) {
  std::vector<int> kernel_of_column(family.column_count(), -1);
  ColumnRange columns;
  size_t known = 0;
  for (int i = 0; i < std::ssize(kernels); ++i) {
    const std::optional<uint32_t> column = family.ColumnOf(*kernels[i]);
    if (!column) continue;
    kernel_of_column[*column] = i;
    columns.Include({*column, *column});
    ++known;
  }
  const auto has_a_time = [&](const ShapeRow& row) {
    return (left_out.empty() || row.problem != left_out) &&
           std::ranges::any_of(row.cells, [&](const ShapeRow::Cell& cell) {
             return kernel_of_column[cell.column] >= 0 && cell.log_time != kNoTime;
           });
  };
  if (known == 0) return std::nullopt;
  // Nearly always the nearest rows will do, and a search that reads no cells is much quicker.
  const auto any = [](const ShapeRow&) { return true; };
  std::vector<NearRow> rows = family.rows().Nearest(point, kNeighbours, columns, any);
  for (const NearRow& near : rows) __builtin_prefetch(near.row->cells.data());
  if (!std::ranges::all_of(rows, [&](const NearRow& near) { return has_a_time(*near.row); }))
    rows = family.rows().Nearest(point, kNeighbours, columns, has_a_time);
  if (rows.empty()) return std::nullopt;
  Forecast forecast(Neighbourhood(point, std::move(rows)));
  forecast.ReadRows(kernel_of_column, kernels.size());
  forecast.outlooks_.reserve(kernels.size());
  for (size_t i = 0; i < kernels.size(); ++i)
    forecast.outlooks_.push_back(forecast.Judge(forecast.behind_[i], IsImported(*kernels[i])));
  forecast.best_log_time_ = forecast.around_.ExtendLogTimes(forecast.best_log_times_);
  return forecast;
}

void Forecast::ReadRows(std::span<const int> kernel_of_column, size_t kernels) {
  PerNeighbour untried;
  untried.fill(std::numeric_limits<float>::quiet_NaN());
  behind_.assign(kernels, untried);
  for (size_t i = 0; i < around_.size(); ++i) {
    const ShapeRow& row = around_.row(i);
    float best = kNoTime;
    for (const ShapeRow::Cell& cell : row.cells) {
      if (kernel_of_column[cell.column] >= 0) best = std::min(best, cell.log_time);
    }
    for (const ShapeRow::Cell& cell : row.cells) {
      const int kernel = kernel_of_column[cell.column];
      if (kernel >= 0) behind_[kernel][i] = cell.log_time - best;
    }
    best_log_times_[i] = best;
    if (row.found_log_time < best - kTolerance) lost_to_found_ += around_.nearness()[i];
  }
}

Forecast::Outlook Forecast::Judge(const PerNeighbour& behind, bool imported) const {
  float timed_nearness = 0;
  float failed_nearness = 0;
  float near_sum = 0;
  float timed_weight = 0;
  float weighted_sum = 0;
  float alike = 0;
  float nearest_alike = kNoTime;
  const PerNeighbour& nearness = around_.nearness();
  const PerNeighbour& weights = around_.kriging_weights();
  const PerNeighbour& distances = around_.distances_if_alike();
#pragma omp simd reduction(+ : timed_nearness, failed_nearness, near_sum, timed_weight, \
                               weighted_sum, alike) reduction(min : nearest_alike)
  for (size_t i = 0; i < kNeighbours; ++i) {
    const float loss = behind[i];
    const float timed = loss < kNoTime ? 1 : 0;
    const float flat = timed * Flatten(loss < kFurthestBehind ? loss : kFurthestBehind);
    failed_nearness += nearness[i] * (loss == kNoTime ? 1.0F : 0.0F);
    timed_nearness += timed * nearness[i];
    near_sum += nearness[i] * flat;
    timed_weight += timed * weights[i];
    weighted_sum += weights[i] * flat;
    const float distance = distances[i] + (loss < kNoTime ? 0 : kNoTime);
    alike += distance < kNoTime ? 1 : 0;
    nearest_alike = distance < nearest_alike ? distance : nearest_alike;
  }
  if (timed_nearness == 0) return {.tried = failed_nearness > 0};
  // Where it has no time, it is taken to be as it is around here.
  const float doubt = kUntriedWeight * std::max(1 - timed_nearness, 0.0F);
  const float usual = (near_sum + (doubt * Flatten(kUntriedBehind))) / (timed_nearness + doubt);
  const float flat = weighted_sum + ((1 - timed_weight) * usual) +
                     (imported ? kAbsentLoss * std::max(1 - timed_weight, 0.0F) : 0);
  const float risk = failed_nearness / (failed_nearness + timed_nearness);
  // One measurement shows no trend, so it reaches less far than many.
  const float reach = std::min(1.5F + (alike / 2), 6.0F);
  return {.tried = true,
          .timed = true,
          .near = nearest_alike <= reach,
          .behind = Unflatten(std::min(flat, Flatten(kFurthestBehind))) + (risk * kFailureBehind),
          .failure_risk = risk};
}

double Forecast::Nanoseconds(size_t kernel) const {
  return std::exp(static_cast<double>(best_log_time_ + outlooks_[kernel].behind));
}

float Forecast::ErrorBetween(size_t kernel, size_t rival) const {
  constexpr float kNeverCompared = 10;
  constexpr float kDecisive = 0.4F;  // How far a rival is behind matters no more past this.
  constexpr float kHalfVarianceDistance = 1;
  constexpr float kDriftPerOctave = 0.03F;
  const float expected =
      std::clamp(outlooks_[rival].behind - outlooks_[kernel].behind, -kDecisive, kDecisive);
  const PerNeighbour& ours = behind_[kernel];
  const PerNeighbour& theirs = behind_[rival];
  const PerNeighbour& weights = around_.nearness();
  const PerNeighbour& distances = around_.distances();
  float nearness = 0;
  float squares = 0;
  float gap = kNoTime;
  // Two loops, since GCC would make branches of the tests if they were in one.
  PerNeighbour surprises;
  for (size_t i = 0; i < kNeighbours; ++i) {
    const float lead = theirs[i] - ours[i];
    const float capped = lead < kDecisive ? lead : kDecisive;
    surprises[i] = (capped > -kDecisive ? capped : -kDecisive) - expected;
  }
#pragma omp simd reduction(+ : nearness, squares) reduction(min : gap)
  for (size_t i = 0; i < kNeighbours; ++i) {
    const bool compared = std::abs(theirs[i] - ours[i]) < kNoTime;
    const float weight = weights[i] * (compared ? 1.0F : 0.0F);
    nearness += weight;
    squares += weight * surprises[i] * surprises[i];
    const float distance = distances[i] + (compared ? 0 : kNoTime);
    gap = distance < gap ? distance : gap;
  }
  if (nearness == 0) return kNeverCompared;
  // Right beside a measurement, what scatter there is is noise, which tuning would not remove.
  const float scatter = squares / nearness * gap / (gap + kHalfVarianceDistance);
  return std::sqrt(scatter + (kDriftPerOctave * kDriftPerOctave * gap * gap)) + 1e-3F;
}

std::pair<float, float> Forecast::ChancesToKeepUp(size_t kernel, size_t rival) const {
  const float lead = outlooks_[rival].behind - outlooks_[kernel].behind;
  const float scale = ErrorBetween(kernel, rival) * std::numbers::sqrt2_v<float>;
  return {std::erfc((-lead - kTolerance) / scale) / 2, std::erfc((lead - kTolerance) / scale) / 2};
}

float Forecast::Support(size_t kernel) const {
  constexpr float kReachOctaves = 4;
  float count = 0;
  float gap = kNoTime;
  const PerNeighbour& losses = behind_[kernel];
  const PerNeighbour& distances = around_.distances();
#pragma omp simd reduction(+ : count) reduction(min : gap)
  for (size_t i = 0; i < kNeighbours; ++i) {
    const float distance = distances[i] + (losses[i] < kNoTime ? 0 : kNoTime);
    count += distance < kNoTime ? 1 : 0;
    gap = distance < gap ? distance : gap;
  }
  gap /= kReachOctaves;
  const float enough = std::min(count / kEnoughNeighbours, 1.0F);
  return enough * std::exp(-gap * gap) * (1 - outlooks_[kernel].failure_risk) *
         std::max(1 - lost_to_found_, 0.0F);
}

std::vector<Neighbour> Forecast::Basis(size_t kernel) const {
  constexpr size_t kShown = 3;
  std::vector<Neighbour> basis;
  for (size_t i = 0; i < around_.size(); ++i) {
    const double behind = behind_[kernel][i];
    if (std::isnan(behind)) continue;
    const bool failed = std::isinf(behind);
    basis.push_back(
        {.problem = around_.row(i).problem,
         .distance = around_.distances()[i],
         .total_ns = failed ? 0 : SaturatingRound(std::exp(best_log_times_[i] + behind)),
         .over_best = failed ? 0 : std::exp(behind)});
  }
  std::ranges::stable_sort(basis, {}, &Neighbour::distance);
  basis.resize(std::min(basis.size(), kShown));
  return basis;
}

}  // namespace kjudge
