#pragma once

#include <vector>

#include "kernels/vulkan/options.h"

namespace kjudge::vulkan {

// The positions in FindAdapters' list of those that this process may use: all but the NVIDIA GPUs
// that CUDA_VISIBLE_DEVICES hides, which belong to other jobs. With none, the error is a phrase.
absl::StatusOr<std::vector<size_t>> VisibleAdapters(const Options& options);

}  // namespace kjudge::vulkan
