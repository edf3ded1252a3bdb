#include "client/buffers.h"

#include "kernels/core/selection.h"

namespace kjudge {

absl::Status CheckBuffers(const CheckedProblem& problem, std::span<const InputBuffer> inputs,
                          OutputBuffer output) {
  absl::InlinedVector<int64_t, 8> sizes;
  for (const InputBuffer input : inputs) sizes.push_back(std::ssize(input));
  KJ_RETURN_IF_ERROR(CheckHostBuffers(problem, {sizes.data(), sizes.size()}));
  return Located(CheckFitsBuffer(problem.output(), std::ssize(output)), "the output");
}

}  // namespace kjudge
