#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "proto/convert_sharing.h"

namespace kjudge {

// A limit that is not given comes from KJUDGE_TRIALS or KJUDGE_BUDGET.
absl::StatusOr<v1::SearchLimits> LimitsInEffect(std::optional<int64_t> trials,
                                                std::optional<double> budget_seconds);

// Under `kjudge launch --tune-only`, where no prediction takes the place of timing.
bool TunesAhead();

// A rank that gave up sooner would make its job's pick before the search has ended.
std::chrono::milliseconds WaitFor(const v1::SearchLimits& limits, std::chrono::milliseconds usual);

}  // namespace kjudge
