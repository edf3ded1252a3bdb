#pragma once

#include <functional>
#include <span>

#include "kernels/core/problem.h"
#include "kernels/reference/element.h"

namespace kjudge {

struct ExactValue {
  Wide value = 0;
  // The typical size of such a result, where terms may cancel and leave `value` far smaller.
  Wide typical = 0;
};

// Gives one output by its row-major index, so that a large result can be sampled. It is fastest
// when indices ascend. The problem and the buffers must outlive it.
using Reference = std::function<ExactValue(int64_t index)>;

// `buffers` are the starts of the inputs' buffers.
absl::StatusOr<Reference> ReferenceFor(const CheckedProblem& problem,
                                       std::span<const void* const> buffers);

// Computes the whole output, rounded once.
absl::Status RunReference(const CheckedProblem& problem, std::span<const void* const> buffers,
                          void* output);

}  // namespace kjudge
