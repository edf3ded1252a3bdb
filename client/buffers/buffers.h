#pragma once

#include <span>

#include "client/client.h"

namespace kjudge {

// Each view lies inside its buffer, and the output has room. Allocates nothing unless it fails.
absl::Status CheckSizes(const CheckedProblem& problem, std::span<const InputBuffer> inputs,
                        OutputBuffer output);
// That, and no operand says that it is on a device.
absl::Status CheckBuffers(const CheckedProblem& problem, std::span<const InputBuffer> inputs,
                          OutputBuffer output);

}  // namespace kjudge
