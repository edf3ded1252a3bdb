#pragma once

#include "client/transport/connection.h"

namespace kjudge {

// A Run over gRPC: uploads the inputs, and downloads the output.
absl::StatusOr<Candidate> RunByCopying(Connection& connection, const CheckedProblem& problem,
                                       v1::RunRequest::Start start,
                                       std::span<const InputBuffer> inputs, OutputBuffer output,
                                       std::optional<std::chrono::milliseconds> timeout);

}  // namespace kjudge
