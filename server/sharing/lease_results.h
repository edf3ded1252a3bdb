#pragma once

#include <string>
#include <vector>

#include "proto/convert_sharing.h"
#include "server/sharing/contest.h"

namespace kjudge {

// A client's own finding, which holds in its context. A crash or an imported failure holds in all.
bool IsVerdict(const Measurement& failed);

// Those of the contest's context; empty if there are none yet.
Verdicts OwnVerdicts(const Contest& contest, const Index& index);

// What to store for the results that a lease's holder reports.
absl::StatusOr<std::vector<Change>> ResultChanges(const Contest& contest, const Index& index,
                                                  const LeaseOrder& order, const std::string& host,
                                                  std::vector<VariantResult> results);

}  // namespace kjudge
