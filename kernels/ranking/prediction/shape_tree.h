#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/ranking/prediction/shape_point.h"

namespace kjudge {

inline constexpr float kNoTime = std::numeric_limits<float>::infinity();

// What was measured on one problem. Times are natural logarithms of nanoseconds.
struct ShapeRow {
  struct Cell {
    uint32_t column = 0;  // The kernel's number in its family.
    float log_time = 0;   // kNoTime for a failure.
  };

  std::string problem;
  std::vector<Cell> cells;         // Never empty, and ordered by column.
  float found_log_time = kNoTime;  // The best of the kernels that were found for it alone.
};

// A run of columns, with both ends.
struct ColumnRange {
  uint32_t first = std::numeric_limits<uint32_t>::max();
  uint32_t last = 0;

  void Include(ColumnRange other) {
    first = std::min(first, other.first);
    last = std::max(last, other.last);
  }
  bool Meets(ColumnRange other) const { return first <= other.last && other.first <= last; }
};

struct NearRow {
  float distance = 0;
  const ShapeRow* row = nullptr;
  CoordinateSpan point;
};

// Finds the rows nearest to a point, by the sum of the coordinates' differences. Answers depend
// only on which rows it has. It is a k-d tree that rebuilds a part when that gets lopsided.
class ShapeTree {
 public:
  ShapeTree();
  ~ShapeTree();

  void Insert(CoordinateSpan point, ShapeRow row);
  void Erase(CoordinateSpan point, const std::string& problem);
  size_t size() const;

  // Nearest first, then by problem. Rows with no column in `columns` are not even offered to
  // `wanted`, so that the timings of retired kernels slow nothing down.
  std::vector<NearRow> Nearest(CoordinateSpan point, size_t count, ColumnRange columns,
                               absl::FunctionRef<bool(const ShapeRow&)> wanted) const;

 private:
  class Node;
  struct Search;

  std::unique_ptr<Node> root_;
  size_t erased_ = 0;  // Since the root was built.
};

}  // namespace kjudge
