#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/ranking/search/space.h"

namespace kjudge {

// A Gaussian process for the speeds of variants. It learns how much each feature matters, and how
// far each of some trends explains them.
class SpeedModel {
 public:
  // What the speeds may be in proportion to, give or take.
  struct Trend {
    const std::vector<float>* values;  // By variant.
    float slope;
    float slope_variance;
  };

  // It refers to the features and the trends' values.
  SpeedModel(std::vector<const Feature*> features, std::vector<Trend> trends,
             std::vector<uint32_t> tried, std::span<const float> speeds);

  // The logarithm of how likely it made those speeds.
  double evidence() const { return evidence_; }
  bool is_aided() const { return !trends_.empty(); }

  struct Outlook {
    uint32_t variant = 0;
    float mean = 0;
    float variance = 0;
    std::vector<float> explained;  // Its covariances with what was tried, whitened.
  };
  std::vector<float> Means(std::span<const uint32_t> variants) const;
  Outlook OutlookOf(uint32_t variant) const;

  // Lowers the others' variances as a trial of `chosen` will, whatever its result.
  void Anticipate(const Outlook& chosen, std::span<Outlook> others) const;

 private:
  float Expected(uint32_t variant) const;
  float Covariance(uint32_t a, uint32_t b) const;
  void CovariancesWithTried(uint32_t variant, std::span<float> out) const;
  void Factor();
  std::vector<double> Slopes() const;

  std::vector<const Feature*> features_;
  std::vector<Trend> trends_;
  std::vector<uint32_t> tried_;
  std::vector<std::vector<float>> of_tried_;  // The values of each feature, then of each trend.
  std::vector<float> residuals_;
  // The logarithms of each feature's weight, then of the signal's variance and the noise's.
  std::vector<double> settings_;
  std::vector<float> weights_;    // Those, without the logarithm.
  std::vector<float> whitening_;  // The inverse of the covariances' Cholesky factor, by rows.
  std::vector<float> pull_;       // Of each trial on a mean.
  double evidence_ = 0;
};

}  // namespace kjudge
