#pragma once

#include <iosfwd>
#include <string>

#include "judge_store/ledger.h"

namespace kjudge {

// A timings CSV of one class, or with an empty name of all: a row for each problem and kernel.
void WriteTimingsCsv(const Ledger& ledger, const std::string& device_class, std::ostream& out);

}  // namespace kjudge
