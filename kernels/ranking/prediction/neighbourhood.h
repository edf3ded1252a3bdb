#pragma once

#include <array>
#include <vector>

#include "kernels/ranking/prediction/shape_tree.h"

namespace kjudge {

inline constexpr size_t kNeighbours = 48;

// A number for each neighbour, and 0 past the last. Its fixed length lets loops be vectorised.
using PerNeighbour = std::array<float, kNeighbours>;

// The measured problems around a new one, and how much each of them says about it.
class Neighbourhood {
 public:
  // From 1 to kNeighbours rows, nearest first.
  Neighbourhood(CoordinateSpan point, std::vector<NearRow> rows);

  size_t size() const { return rows_.size(); }
  const ShapeRow& row(size_t i) const { return *rows_[i].row; }
  // In doublings of a size. Sizes that always go together, such as a product's k, count once.
  const PerNeighbour& distances() const { return distances_; }
  // Infinite for a neighbour of another form.
  const PerNeighbour& distances_if_alike() const { return distances_if_alike_; }

  // Both sum to 1. Kriging's allow for neighbours that repeat each other and follow a trend, so
  // some are negative. The others only fall with distance.
  const PerNeighbour& kriging_weights() const { return kriging_weights_; }
  const PerNeighbour& nearness() const { return nearness_; }

  // A power law of the sizes through the finite ones of these times, at the new problem.
  float ExtendLogTimes(const PerNeighbour& log_times) const;

 private:
  bool has_same_form(size_t i) const { return rows_[i].point.back() == point_.back(); }
  void FindVaryingSizes();
  // Each neighbour's coordinate less the new problem's.
  PerNeighbour Offsets(size_t coordinate) const;
  std::vector<PerNeighbour> SizeFeatures() const;
  void Weigh();

  CoordinateSpan point_;
  std::vector<NearRow> rows_;
  absl::InlinedVector<size_t, 8> varying_;
  std::vector<PerNeighbour> octaves_;  // The offsets of each of those sizes.
  PerNeighbour distances_{};
  PerNeighbour distances_if_alike_{};
  PerNeighbour kriging_weights_{};
  PerNeighbour nearness_{};
};

}  // namespace kjudge
