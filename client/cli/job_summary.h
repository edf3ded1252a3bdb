#pragma once

#include <ostream>

#include "client/cli/output.h"
#include "kjudge/v1/sharing.pb.h"

namespace kjudge {

Json SummaryJson(const v1::JobSummary& summary);
// Indented lines, with the reasons of the first `most_refusals` refused variants.
void PrintSummary(const v1::JobSummary& summary, int most_refusals, std::ostream& out);

}  // namespace kjudge
