#pragma once

#include <memory>
#include <string>

#include "kernels/core/catalogue.h"

namespace kjudge {

inline constexpr int kSyntheticKernels = 10;

// A class of CPU with ten matmul kernels, so that the figures do not depend on this machine's.
std::shared_ptr<const Catalogue> SyntheticCatalogue();

// A different product for each index.
CheckedProblem SyntheticProblem(int64_t index);

// Writes that catalogue, and a measurement of each kernel on the first `problems` problems.
absl::Status FillSyntheticStore(const std::string& path, int64_t problems);

}  // namespace kjudge
