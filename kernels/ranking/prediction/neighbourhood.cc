#include "kernels/ranking/prediction/neighbourhood.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <optional>

namespace kjudge {
namespace {

// The covariance of two problems' relative times: a rough part, a smooth part, a trend and noise.
// docs/prediction-method.md says how these were chosen.
constexpr float kRoughLength = 20;
constexpr float kSmoothLength = 8;
constexpr float kTrendVariance = 0.006F;
constexpr float kNoiseVariance = 0.3F;
constexpr float kDivisibilityWeight = 2;
constexpr float kOtherFormFeature = 6;
// Where measurements are dense, lengths shrink until this neighbour is this far.
constexpr size_t kScaleNeighbour = 7;
constexpr float kScaleDistance = 5;

using Matrix = std::array<PerNeighbour, kNeighbours>;

// Close to exp(-x), and as valid a covariance. It vectorises, and has the same bits everywhere.
float Decay(float x) {
  float growth = 1 + (x * (1.0F / 32));
  growth *= growth;
  growth *= growth;
  growth *= growth;
  growth *= growth;
  return 1 / (growth * growth);
}

void AddScaled(PerNeighbour& sum, const PerNeighbour& term, float factor) {
  const PerNeighbour copy = term;  // So that the compiler knows that the two do not overlap.
  for (size_t i = 0; i < kNeighbours; ++i) sum[i] += factor * copy[i];
}

// Solves a positive definite system of `size` equations for each right side, in place.
void Solve(Matrix& matrix, size_t size, std::span<PerNeighbour> sides) {
  for (size_t pivot = 0; pivot < size; ++pivot) {
    const PerNeighbour above = matrix[pivot];
    for (size_t row = pivot + 1; row < size; ++row) {
      // By symmetry, only what is right of the diagonal is needed.
      const float factor = above[row] / above[pivot];
      PerNeighbour& target = matrix[row];
#pragma omp simd
      for (size_t i = row / 4 * 4; i < kNeighbours; ++i) target[i] -= factor * above[i];
      for (PerNeighbour& side : sides) side[row] -= factor * side[pivot];
    }
  }
  for (PerNeighbour& side : sides) {
    for (size_t row = size; row-- > 0;) {
      side[row] /= matrix[row][row];
      for (size_t above = 0; above < row; ++above) side[above] -= matrix[above][row] * side[row];
    }
  }
}

float SumOf(const PerNeighbour& values) {
  return std::accumulate(values.begin(), values.end(), 0.0F);
}

// Where the neighbours lie, with the new problem at 0.
struct FeatureSpace {
  // Of each neighbour with neighbour `i`, or with the new problem if there is none. The matrix is
  // symmetric, so those before `i` may be left 0.
  PerNeighbour Covariances(std::optional<size_t> i, PerNeighbour& distances) const {
    constexpr size_t kBlock = 8;
    PerNeighbour covariance{};
    const float form = i ? forms[*i] : own_form;
    for (size_t first = i.value_or(0) / kBlock * kBlock; first < kNeighbours; first += kBlock) {
      std::array<float, kBlock> rough;
      std::array<float, kBlock> smooth;
      std::array<float, kBlock> trend{};
      for (size_t j = 0; j < kBlock; ++j) {
        rough[j] = forms[first + j] == form ? 0 : kOtherFormFeature;
        smooth[j] = rough[j] * rough[j];
      }
      for (size_t f = 0; f < features.size(); ++f) {
        const float* const feature = &features[f][first];
        const float own = i ? features[f][*i] : 0;
        const float slope = f < size_features ? kTrendVariance * own : 0;
#pragma omp simd
        for (size_t j = 0; j < kBlock; ++j) {
          const float apart = feature[j] - own;
          rough[j] += std::abs(apart);
          smooth[j] += apart * apart;
          trend[j] += slope * feature[j];
        }
      }
#pragma omp simd
      for (size_t j = 0; j < kBlock; ++j) {
        covariance[first + j] = trend[j] + Decay(rough[j] * (1 / kRoughLength)) +
                                Decay(smooth[j] * (1 / (kSmoothLength * kSmoothLength)));
        distances[first + j] = rough[j];
      }
    }
    return covariance;
  }

  std::vector<PerNeighbour> features;
  size_t size_features = 0;  // They come first.
  PerNeighbour forms{};
  float own_form = 0;
};

void StretchIfDense(std::vector<PerNeighbour>& features, size_t neighbours) {
  constexpr float kMostStretch = 1000;
  constexpr float kFurthest = 100;  // Or the trend's terms would swamp the rest in a float.
  PerNeighbour distances{};
  for (const PerNeighbour& feature : features) {
    for (size_t i = 0; i < kNeighbours; ++i) distances[i] += std::abs(feature[i]);
  }
  const size_t nth = std::min(kScaleNeighbour, neighbours - 1);
  std::nth_element(distances.begin(), distances.begin() + nth, distances.begin() + neighbours);
  const float stretch = std::clamp(kScaleDistance / (distances[nth] + 1e-9F), 1.0F, kMostStretch);
  for (PerNeighbour& feature : features) {
    for (float& value : feature) value = std::clamp(value * stretch, -kFurthest, kFurthest);
  }
}

}  // namespace

Neighbourhood::Neighbourhood(CoordinateSpan point, std::vector<NearRow> rows)
    : point_(point), rows_(std::move(rows)) {
  FindVaryingSizes();
  const size_t sizes = SizeCount(point_);
  for (size_t i = 0; i < size(); ++i) {
    const auto apart = [&](size_t at) { return std::abs(rows_[i].point[at] - point_[at]); };
    distances_[i] = apart(2 * sizes) + (has_same_form(i) ? 0 : kOtherFormDistance);
    for (size_t v = 0; v < varying_.size(); ++v)
      distances_[i] += std::abs(octaves_[v][i]) + apart(sizes + varying_[v]);
    distances_if_alike_[i] = has_same_form(i) ? distances_[i] : kNoTime;
  }
  Weigh();
}

void Neighbourhood::FindVaryingSizes() {
  for (size_t at = 0; at < SizeCount(point_); ++at) {
    PerNeighbour offsets{};
    for (size_t i = 0; i < size(); ++i)
      offsets[i] = OctavesAt(rows_[i].point[at]) - OctavesAt(point_[at]);
    const auto repeats = [&offsets](const PerNeighbour& other) {
      return std::ranges::equal(offsets, other,
                                [](float a, float b) { return std::abs(a - b) < 1e-5F; });
    };
    if (repeats({}) || std::ranges::any_of(octaves_, repeats)) continue;
    varying_.push_back(at);
    octaves_.push_back(offsets);
  }
}

PerNeighbour Neighbourhood::Offsets(size_t coordinate) const {
  PerNeighbour offsets{};
  for (size_t i = 0; i < size(); ++i) offsets[i] = rows_[i].point[coordinate] - point_[coordinate];
  return offsets;
}

// Each size, the products of two, which count tiles and bytes, and that of all, which counts work.
std::vector<PerNeighbour> Neighbourhood::SizeFeatures() const {
  constexpr size_t kMostPaired = 5;
  const size_t count = varying_.size();
  std::vector<PerNeighbour> features;
  features.reserve((4 * count) + 2);
  PerNeighbour all{};
  for (size_t a = 0; a < count; ++a) {
    features.push_back(Offsets(varying_[a]));
    AddScaled(all, octaves_[a], 0.5);
    for (size_t b = 0; b < a && count <= kMostPaired; ++b) {
      PerNeighbour& pair = features.emplace_back();
      for (const size_t part : {a, b})
        AddScaled(pair, octaves_[part], 1 / static_cast<float>(count - 1));
    }
  }
  features.push_back(all);
  return features;
}

void Neighbourhood::Weigh() {
  FeatureSpace space{.features = SizeFeatures(), .own_form = point_.back()};
  space.size_features = space.features.size();
  StretchIfDense(space.features, size());
  const size_t sizes = SizeCount(point_);
  for (const size_t at : varying_)
    AddScaled(space.features.emplace_back(), Offsets(sizes + at), kDivisibilityWeight);
  AddScaled(space.features.emplace_back(), Offsets(2 * sizes), kDivisibilityWeight);
  for (size_t i = 0; i < size(); ++i) space.forms[i] = rows_[i].point.back();

  Matrix matrix;
  PerNeighbour apart;
  for (size_t i = 0; i < size(); ++i) {
    matrix[i] = space.Covariances(i, apart);
    matrix[i][i] += kNoiseVariance;
  }
  std::array<PerNeighbour, 2> sides = {space.Covariances(std::nullopt, apart), {}};
  auto& [simple, for_mean] = sides;
  std::fill(simple.begin() + size(), simple.end(), 0);
  std::fill_n(for_mean.begin(), size(), 1);
  Solve(matrix, size(), sides);
  // The weight that is left over goes to the neighbourhood's own mean.
  kriging_weights_ = simple;
  AddScaled(kriging_weights_, for_mean, (1 - SumOf(simple)) / SumOf(for_mean));

  PerNeighbour inverse_squares{};
  for (size_t i = 0; i < size(); ++i)
    inverse_squares[i] = 1 / ((apart[i] + 0.5F) * (apart[i] + 0.5F));
  AddScaled(nearness_, inverse_squares, 1 / SumOf(inverse_squares));
}

float Neighbourhood::ExtendLogTimes(const PerNeighbour& log_times) const {
  // Until the neighbours show otherwise, time grows a little more slowly than each size.
  constexpr float kUsualSlope = 0.75F * std::numbers::ln2_v<float>;
  constexpr float kStiffness = 0.02F;
  const auto usable = [&](size_t i) { return log_times[i] != kNoTime; };
  bool any_alike = false;
  for (size_t i = 0; i < size(); ++i) any_alike |= usable(i) && has_same_form(i);
  PerNeighbour weights{};
  PerNeighbour residuals{};
  for (size_t i = 0; i < size(); ++i) {
    if (!usable(i) || (any_alike && !has_same_form(i))) continue;
    weights[i] = nearness_[i];
    residuals[i] = log_times[i];
  }
  std::vector<PerNeighbour> terms = octaves_;
  for (const PerNeighbour& term : terms) AddScaled(residuals, term, -kUsualSlope);
  terms.emplace_back().fill(1);
  const auto weighted_product = [&weights](const PerNeighbour& a, const PerNeighbour& b) {
    float sum = 0;
    for (size_t i = 0; i < kNeighbours; ++i) sum += weights[i] * a[i] * b[i];
    return sum;
  };
  Matrix matrix;
  PerNeighbour side{};
  const size_t constant = terms.size() - 1;
  for (size_t a = 0; a <= constant; ++a) {
    matrix[a].fill(0);
    for (size_t b = a; b <= constant; ++b) matrix[a][b] = weighted_product(terms[a], terms[b]);
    if (a != constant) matrix[a][a] += (kStiffness * SumOf(weights)) + (1e-4F * matrix[a][a]);
    side[a] = weighted_product(terms[a], residuals);
  }
  Solve(matrix, terms.size(), {&side, 1});
  return side[constant];
}

}  // namespace kjudge
