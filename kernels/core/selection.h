#pragma once

#include <optional>
#include <span>
#include <string>

#include "kernels/core/problem.h"
#include "kernels/core/ranked_list.h"
#include "kernels/core/requirements.h"

namespace kjudge {

// Rules that running on the daemon and running locally share.

// The op is built in, there is one buffer for each input, and each view lies inside its own.
absl::Status CheckBufferSizes(const CheckedProblem& problem, std::span<const int64_t> buffer_bytes);
// The operand does not say that it is on another device than `device`, which is empty for host
// memory.
absl::Status CheckResidency(const CheckedProblem& problem, size_t input, absl::string_view device);
// Both, for buffers that are all in host memory.
absl::Status CheckHostBuffers(const CheckedProblem& problem, std::span<const int64_t> buffer_bytes);

// OK if a list made with Detail::kAll has a candidate of this name. Otherwise NOT_FOUND with the
// reason that it was rejected, or INVALID_ARGUMENT if there is no such kernel.
absl::Status CheckNamedKernel(const RankedList& list, const std::string& name);

// The name of the candidate with this identity, in such a list. INVALID_ARGUMENT if it is for other
// problems, and otherwise NOT_FOUND with the reason.
absl::StatusOr<std::string> NameOfKernel(const CheckedProblem& problem, const RankedList& list,
                                         const ImplId& id);

// The op's reference, to run when the list had CPU kernels but none can be used. Nothing if it had
// none at all, or if even a correctly rounded result misses the requirements.
std::optional<Candidate> LastResort(const CheckedProblem& problem, const Requirements& requirements,
                                    const RankedList& list);
inline bool IsLastResort(const Candidate& candidate) {
  return candidate.impl_id.kernel_source == "reference";
}

}  // namespace kjudge
