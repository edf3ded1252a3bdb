#pragma once

#include <iosfwd>
#include <span>

#include "server/report/misses.h"
#include "server/report/survey.h"

namespace kjudge {

// One HTML page that needs no other file and runs no script.
void WriteReportPage(const Survey& survey, std::span<const Miss> misses, std::ostream& out);

}  // namespace kjudge
