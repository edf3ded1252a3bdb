#pragma once

#include <vector>

#include "judge_store/index.h"

namespace kjudge {

// The erasures that bring an index that is over its cap down to nine tenths of it: first timings
// of revisions that no catalogue has, then whole problems, least recently used first. Pinned
// problems stay. A class's oldest catalogues go too, as do the oldest facts of a table that is over
// its own limit.
std::vector<Change> PlanEviction(const Index& index, int64_t max_measurements);

}  // namespace kjudge
