#pragma once

#include <iosfwd>
#include <span>

#include "server/report/survey.h"
#include "server/usage/misses.h"

namespace kjudge {

// One HTML page that needs no other file and runs no script.
void WriteReportPage(const Survey& survey, std::span<const Miss> misses, std::ostream& out);

}  // namespace kjudge
