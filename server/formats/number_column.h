#pragma once

#include <string>

#include "kernels/base/status.h"

namespace kjudge {

// Reads numbers as spreadsheets write them. Whether "1,234" has a decimal mark or groups thousands
// is learnt from the column's other cells, so all of them are shown to it first.
class NumberColumn {
 public:
  explicit NumberColumn(char separator) : separator_(separator) {}

  void Notice(absl::string_view cell);
  // Spelled as C would, with the digits kept: "1234.50", or "inf". Not negative.
  absl::StatusOr<std::string> Normalise(absl::string_view cell, bool usually_whole = false) const;

 private:
  char separator_;
  bool has_decimal_points_ = false;
  bool has_decimal_commas_ = false;
};

}  // namespace kjudge
