#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/core/ranked_list.h"
#include "kernels/ranking/prediction/measured_shapes.h"
#include "kernels/ranking/prediction/neighbourhood.h"

namespace kjudge {

// What the measurements of other problems say about some kernels on a new one. Kernels are named
// by their places in the list that it was made for. It refers to the family and the point.
class Forecast {
 public:
  struct Outlook {
    bool tried = false;  // On some neighbour, even if it failed there.
    bool timed = false;
    bool near = false;  // It was timed close enough for the prediction to beat an estimate.
    float behind = 0;   // The logarithm of its time over the best kernel's.
    float failure_risk = 0;
  };

  // Nothing if no problem of the family, but for `left_out`, has a time for any of the kernels.
  static std::optional<Forecast> Make(const ShapeFamily& family, CoordinateSpan point,
                                      std::span<const ImplId* const> kernels,
                                      const std::string& left_out);

  const Outlook& of(size_t kernel) const { return outlooks_[kernel]; }

  // The rest are for kernels that were timed.
  double Nanoseconds(size_t kernel) const;
  // The standard error of the difference of their `behind`s.
  float ErrorBetween(size_t kernel, size_t rival) const;
  // The chance that the rival is at most 5% faster, and that the kernel is.
  std::pair<float, float> ChancesToKeepUp(size_t kernel, size_t rival) const;
  // From 0 to 1, by how many and how near its measurements are, and how often it failed or lost to
  // a kernel that only tuning finds.
  float Support(size_t kernel) const;
  // Its nearest measurements.
  std::vector<Neighbour> Basis(size_t kernel) const;

 private:
  explicit Forecast(Neighbourhood around) : around_(std::move(around)) {}

  void ReadRows(std::span<const int> kernel_of_column, size_t kernels);
  Outlook Judge(const PerNeighbour& behind, bool imported) const;

  Neighbourhood around_;
  PerNeighbour best_log_times_{};
  // For each kernel, as in Outlook; kNoTime where it failed, and NaN where it was not tried.
  std::vector<PerNeighbour> behind_;
  std::vector<Outlook> outlooks_;
  float best_log_time_ = 0;
  float lost_to_found_ = 0;
};

}  // namespace kjudge
