#include "client/buffers/buffers.h"

#include "kernels/core/selection.h"

namespace kjudge {

absl::Status CheckSizes(const CheckedProblem& problem, std::span<const InputBuffer> inputs,
                        OutputBuffer output) {
  absl::InlinedVector<int64_t, 8> sizes;
  for (const InputBuffer input : inputs) sizes.push_back(std::ssize(input));
  KJ_RETURN_IF_ERROR(CheckBufferSizes(problem, {sizes.data(), sizes.size()}));
  return Located(CheckFitsBuffer(problem.output(), std::ssize(output)), "the output");
}

absl::Status CheckBuffers(const CheckedProblem& problem, std::span<const InputBuffer> inputs,
                          OutputBuffer output) {
  KJ_RETURN_IF_ERROR(CheckSizes(problem, inputs, output));
  for (size_t i = 0; i < inputs.size(); ++i) KJ_RETURN_IF_ERROR(CheckResidency(problem, i, ""));
  return absl::OkStatus();
}

}  // namespace kjudge
