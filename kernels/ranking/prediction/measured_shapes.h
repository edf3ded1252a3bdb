#pragma once

#include <optional>
#include <span>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "kernels/core/measurement.h"
#include "kernels/ranking/prediction/shape_tree.h"

namespace kjudge {

// The measured problems of one device class, op and list of dtypes whose sizes mean the same.
class ShapeFamily {
 public:
  const ShapeTree& rows() const { return rows_; }
  size_t column_count() const { return columns_.size(); }
  // Nothing for a kernel that was never measured here.
  std::optional<uint32_t> ColumnOf(const ImplId& kernel) const;

  void Update(CoordinateSpan point, const std::string& problem,
              std::span<const Observation> observations);

 private:
  ShapeTree rows_;
  absl::flat_hash_map<uint64_t, uint32_t> columns_;
};

// Every measured problem, arranged for finding those like another. Const methods may run
// concurrently.
class MeasuredShapes {
 public:
  // Takes all that is now known of the problem, which is a ProblemKey.
  void Update(const std::string& device_class, const std::string& problem,
              std::span<const Observation> observations);

  // Null when there is none.
  const ShapeFamily* Find(const std::string& device_class, const ShapeOutline& outline) const;

 private:
  absl::node_hash_map<std::string, ShapeFamily> families_;
};

}  // namespace kjudge
