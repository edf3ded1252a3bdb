#include "kernels/ranking/search/speed_model.h"

#include <algorithm>
#include <cmath>

namespace kjudge {
namespace {

// Speeds are shares of the best one so far. docs/search.md says how these were chosen.
constexpr float kUsualSpeed = 0.4F;
constexpr float kOffsetVariance = 0.25F;
constexpr double kUsualSignalVariance = 0.05;
constexpr double kUsualNoiseVariance = 0.001;
constexpr double kUsualDistanceAcross = 3;  // Between variants that differ wholly.
constexpr int kFittingRounds = 6;

template <typename T>
T InnerProduct(const T* a, const T* b, size_t count) {
  T sum = 0;
#pragma omp simd reduction(+ : sum)
  for (size_t i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

// The share of the largest gap that any difference makes, however small.
float RoughnessOf(const Feature& feature) { return feature.is_categorical ? 1 : 0.25F; }

float GapOf(float roughness, float a, float b) {
  return (a != b ? roughness : 0) + ((1 - roughness) * std::abs(a - b));
}

// Near exp(-distance), and a valid covariance too, but one that a compiler can vectorise.
constexpr float kTailPower = 8;
float NearnessAt(float distance) {
  float nearness = 1 / (1 + (distance / kTailPower));
  nearness *= nearness;
  nearness *= nearness;
  return nearness * nearness;
}

// The inverse of the Cholesky factor of a matrix, of which it reads the lower half.
std::vector<float> WhiteningOf(std::vector<double> matrix, size_t n) {
  for (size_t i = 0; i < n; ++i) {
    for (size_t j = 0; j <= i; ++j) {
      const double rest = matrix[(i * n) + j] - InnerProduct(&matrix[i * n], &matrix[j * n], j);
      matrix[(i * n) + j] = i == j ? std::sqrt(std::max(rest, 1e-9)) : rest / matrix[(j * n) + j];
    }
  }
  std::vector<float> inverse(n * n);
  std::vector<double> column(n);
  for (size_t j = 0; j < n; ++j) {
    for (size_t i = j; i < n; ++i) {
      const double known = InnerProduct(&matrix[(i * n) + j], &column[j], i - j);
      column[i] = ((i == j ? 1 : 0) - known) / matrix[(i * n) + i];
      inverse[(i * n) + j] = static_cast<float>(column[i]);
    }
  }
  return inverse;
}

}  // namespace

SpeedModel::SpeedModel(std::vector<const Feature*> features, std::vector<Trend> trends,
                       std::vector<uint32_t> tried, std::span<const float> speeds)
    : features_(std::move(features)), trends_(std::move(trends)), tried_(std::move(tried)) {
  const auto gather = [this](const std::vector<float>& values) {
    std::vector<float>& gathered = of_tried_.emplace_back();
    for (const uint32_t variant : tried_) gathered.push_back(values[variant]);
  };
  for (const Feature* feature : features_) {
    gather(feature->values);
    settings_.push_back(std::log(kUsualDistanceAcross * feature->relevance /
                                 static_cast<double>(features_.size())));
  }
  for (const Trend& trend : trends_) gather(*trend.values);
  for (size_t i = 0; i < tried_.size(); ++i) residuals_.push_back(speeds[i] - Expected(tried_[i]));
  settings_.push_back(std::log(kUsualSignalVariance));
  settings_.push_back(std::log(kUsualNoiseVariance));

  // It climbs the evidence, with a normal prior around the first settings. Steps go by the slope's
  // sign alone, and are halved when that turns.
  const std::vector<double> usual = settings_;
  const double firmness = is_aided() ? 0.4 : 1;  // Less is known of how far trends are off.
  std::vector<double> steps(settings_.size(), 0.5);
  for (int round = 0; round < kFittingRounds; ++round) {
    Factor();
    const std::vector<double> slopes = Slopes();
    for (size_t i = 0; i < settings_.size(); ++i) {
      const double slope = slopes[i] - (firmness * (settings_[i] - usual[i]));
      if (slope * steps[i] < 0) steps[i] *= round == 0 ? -1 : -0.5;
      settings_[i] += steps[i];
    }
  }
  Factor();
}

float SpeedModel::Expected(uint32_t variant) const {
  float sum = trends_.empty() ? kUsualSpeed : 0;
  for (const Trend& trend : trends_) sum += trend.slope * (*trend.values)[variant];
  return sum;
}

float SpeedModel::Covariance(uint32_t a, uint32_t b) const {
  float distance = 0;
  for (size_t f = 0; f < features_.size(); ++f)
    distance += weights_[f] *
                GapOf(RoughnessOf(*features_[f]), features_[f]->values[a], features_[f]->values[b]);
  float sum = kOffsetVariance + (weights_[features_.size()] * NearnessAt(distance));
  for (const Trend& trend : trends_)
    sum += trend.slope_variance * (*trend.values)[a] * (*trend.values)[b];
  return sum;
}

void SpeedModel::CovariancesWithTried(uint32_t variant, std::span<float> out) const {
  std::ranges::fill(out, 0);
  const size_t count = out.size();
  for (size_t f = 0; f < features_.size(); ++f) {
    const Feature& feature = *features_[f];
    const float own = feature.values[variant];
    const float weight = weights_[f];
    const float* others = of_tried_[f].data();
    const float roughness = RoughnessOf(feature);
#pragma omp simd
    for (size_t i = 0; i < count; ++i) out[i] += weight * GapOf(roughness, own, others[i]);
  }
  const float signal = weights_[features_.size()];
#pragma omp simd
  for (size_t i = 0; i < count; ++i) out[i] = kOffsetVariance + (signal * NearnessAt(out[i]));
  for (size_t t = 0; t < trends_.size(); ++t) {
    const float own = trends_[t].slope_variance * (*trends_[t].values)[variant];
    const float* others = of_tried_[features_.size() + t].data();
#pragma omp simd
    for (size_t i = 0; i < count; ++i) out[i] += own * others[i];
  }
}

void SpeedModel::Factor() {
  const size_t n = tried_.size();
  weights_.resize(settings_.size());
  std::ranges::transform(settings_, weights_.begin(), [](double log) { return std::exp(log); });
  std::vector<double> covariances(n * n);
  std::vector<float> row(n);
  for (size_t i = 0; i < n; ++i) {
    CovariancesWithTried(tried_[i], std::span(row).first(i + 1));
    row[i] += weights_.back();
    std::copy_n(row.begin(), i + 1, &covariances[i * n]);
  }
  whitening_ = WhiteningOf(std::move(covariances), n);
  pull_.assign(n, 0);
  evidence_ = 0;
  for (size_t i = 0; i < n; ++i) {
    const float surprise = InnerProduct(&whitening_[i * n], residuals_.data(), i + 1);
    for (size_t j = 0; j <= i; ++j) pull_[j] += surprise * whitening_[(i * n) + j];
    evidence_ += std::log(whitening_[(i * n) + i]) - (surprise * surprise / 2);
  }
}

// Of the evidence, by each setting.
std::vector<double> SpeedModel::Slopes() const {
  const size_t n = tried_.size();
  const size_t count = features_.size();
  std::vector<double> slopes(settings_.size());
  std::vector<float> precision(n);
  std::vector<float> gaps(count);
  for (size_t i = 0; i < n; ++i) {
    std::ranges::fill(precision, 0);
    for (size_t k = i; k < n; ++k) {
      const float* line = &whitening_[k * n];
#pragma omp simd
      for (size_t j = 0; j <= i; ++j) precision[j] += line[i] * line[j];
    }
    const float own_excess = ((pull_[i] * pull_[i]) - precision[i]) / 2;
    slopes[count] += own_excess * weights_[count];
    slopes[count + 1] += own_excess * weights_[count + 1];
    for (size_t j = 0; j < i; ++j) {
      float distance = 0;
      for (size_t f = 0; f < count; ++f) {
        gaps[f] = weights_[f] * GapOf(RoughnessOf(*features_[f]), of_tried_[f][i], of_tried_[f][j]);
        distance += gaps[f];
      }
      const float excess =
          ((pull_[i] * pull_[j]) - precision[j]) * weights_[count] * NearnessAt(distance);
      slopes[count] += excess;
      const float by_distance = excess / (1 + (distance / kTailPower));
      for (size_t f = 0; f < count; ++f) slopes[f] -= by_distance * gaps[f];
    }
  }
  return slopes;
}

std::vector<float> SpeedModel::Means(std::span<const uint32_t> variants) const {
  std::vector<float> covariances(tried_.size());
  std::vector<float> means;
  means.reserve(variants.size());
  for (const uint32_t variant : variants) {
    CovariancesWithTried(variant, covariances);
    means.push_back(Expected(variant) +
                    InnerProduct(covariances.data(), pull_.data(), pull_.size()));
  }
  return means;
}

SpeedModel::Outlook SpeedModel::OutlookOf(uint32_t variant) const {
  const size_t n = tried_.size();
  std::vector<float> covariances(n);
  CovariancesWithTried(variant, covariances);
  std::vector<float> explained(n);
  for (size_t i = 0; i < n; ++i)
    explained[i] = InnerProduct(&whitening_[i * n], covariances.data(), i + 1);
  return {variant, Expected(variant) + InnerProduct(covariances.data(), pull_.data(), n),
          Covariance(variant, variant) - InnerProduct(explained.data(), explained.data(), n),
          std::move(explained)};
}

void SpeedModel::Anticipate(const Outlook& chosen, std::span<Outlook> others) const {
  const float spread = std::sqrt(std::max(chosen.variance, 0.0F) + weights_.back());
  for (Outlook& other : others) {
    const float known =
        InnerProduct(chosen.explained.data(), other.explained.data(), chosen.explained.size());
    const float shared = (Covariance(chosen.variant, other.variant) - known) / spread;
    other.explained.push_back(shared);
    other.variance -= shared * shared;
  }
}

}  // namespace kjudge
