#pragma once

#include <span>
#include <string>

#include "kernels/base/mapping.h"
#include "kernels/core/operand.h"

namespace kjudge {

struct NpyArray {
  Operand operand;  // Fortran order shows in its strides.
  Mapping data;     // In this machine's byte order.
};

// Reads format versions 1 to 3, in either order and byte order. NumPy has no bf16, so two-byte
// void elements, as ml_dtypes saves it, are bf16. Errors name the file.
absl::StatusOr<NpyArray> ReadNpy(const std::string& path);

// For a contiguous operand. An existing file is replaced only by a complete one.
absl::Status WriteNpy(const std::string& path, const Operand& operand,
                      std::span<const std::byte> data);

}  // namespace kjudge
