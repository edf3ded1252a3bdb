#pragma once

#include <string>

#include "kernels/core/operand.h"

namespace kjudge {

struct NpyHeader {
  Operand operand;
  bool big_endian = false;
};

// The Python literal at the start of a .npy file:
// {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
absl::StatusOr<NpyHeader> ParseNpyHeader(absl::string_view text);
absl::StatusOr<std::string> FormatNpyHeader(const Operand& operand);

}  // namespace kjudge
