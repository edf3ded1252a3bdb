#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "kernels/core/dtype.h"

namespace kjudge {

// How exact one step of arithmetic can be expected to be; 0 for a dtype that is compared by its
// bytes. For the half types that is a rounding. Wider ones get room for long sums and fast
// functions.
double UnitOf(DType dtype);

struct Reading {
  double excess = 0;  // The error in allowances: above 1 is wrong.
  std::string where;  // "in row 3".
  int64_t worst_element = 0;
  double largest_difference = 0;
};

// How far each element of a result may be from the reference's: a few units of the element's size,
// or of a typical element in its row and column if that is larger. Where the reference itself is
// seen to move further, it is that far. Python's yardstick.py is its twin, and one file tests both.
class Yardstick {
 public:
  static constexpr double kUnitsAllowed = 3.5;

  // `expected` is a matrix with rows of `width`, which divides its size.
  Yardstick(std::vector<double> expected, int64_t width, double unit, double smallest_normal,
            double movements_allowed = 1.25);

  // Takes a result of the reference on nudged inputs.
  void NoteMovement(std::span<const double> moved);
  // Elements that are not finite in either are left to the caller.
  Reading Read(std::span<const double> actual) const;

  const std::vector<double>& expected() const { return expected_; }
  // Of the finite elements, but for masks such as -1e9.
  double largest() const { return largest_; }

 private:
  // How large a matrix's elements typically are, which a few outliers hardly change.
  struct Sizes {
    double overall = 0;
    std::vector<double> by_row;     // Empty if all rows count as `overall`.
    std::vector<double> by_column;  // Factors of 1 or more, or empty.

    double At(size_t row, size_t column) const;
  };

  Sizes SizesOf(const std::vector<double>& values) const;
  double AllowanceAt(size_t row, size_t column) const;

  std::vector<double> expected_;
  size_t width_;
  size_t height_;
  double unit_;
  double smallest_normal_;
  double movements_allowed_;
  double low_mask_;  // Values from here on outwards are masks.
  double high_mask_;
  double largest_ = 0;
  Sizes sizes_;
  std::vector<double> movement_;
  Sizes movement_sizes_;
};

}  // namespace kjudge
