#pragma once

#include <iosfwd>
#include <span>

#include "server/report/misses.h"
#include "server/report/survey.h"

namespace kjudge {

// One HTML page that needs no other file and runs no script. `jobs` has the newest first.
void WriteReportPage(const Survey& survey, std::span<const Miss> misses,
                     std::span<const JobTally> jobs, std::ostream& out);

}  // namespace kjudge
