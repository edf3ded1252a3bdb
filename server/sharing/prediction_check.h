#pragma once

#include <optional>
#include <vector>

#include "server/sharing/contest.h"
#include "server/sharing/variant_records.h"

namespace kjudge {

// For a leader that is predicted and has no reference. Missing if the caller's limits are too low.
std::optional<LeaseOrder> CheckOfPredictedConfig(const Contest& contest,
                                                 const std::vector<VariantRecord>& records,
                                                 const RankedList& ranked);

// In place of tuning a problem on which nothing has been tried, where a prediction allows. The
// order is empty if its check has been made.
std::optional<LeaseOrder> CheckOfPrediction(const Contest& contest, const Index& index,
                                            const std::vector<VariantRecord>& records,
                                            const RankedList& ranked);

}  // namespace kjudge
