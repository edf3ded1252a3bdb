#pragma once

#include <cstdint>
#include <string>

#include "kernels/base/status.h"

namespace kjudge {

enum class DecimalMark : uint8_t { kUnstated, kPoint, kComma };

// Reads numbers as spreadsheets write them. Unless the user states it, whether "1,234" has a
// decimal mark or groups thousands is learnt from the column's other cells, so all are shown to it
// first.
class NumberColumn {
 public:
  NumberColumn(char separator, DecimalMark stated) : separator_(separator), stated_(stated) {}

  void Notice(absl::string_view cell);
  // Spelled as C would, with the digits kept: "1234.50", or "inf". Not negative.
  // FAILED_PRECONDITION if it can be read two ways, which is the fault of the whole column.
  absl::StatusOr<std::string> Normalise(absl::string_view cell, bool usually_whole = false) const;

 private:
  absl::StatusOr<char> MarkFor(absl::string_view cell, bool usually_whole) const;

  char separator_;
  DecimalMark stated_;
  bool has_decimal_points_ = false;
  bool has_decimal_commas_ = false;
};

// By either decimal mark, and with any sign.
bool IsNumber(absl::string_view cell);

}  // namespace kjudge
