#pragma once

#include <vector>

#include "judge_store/index.h"

namespace kjudge {

inline constexpr size_t kMaxCataloguesPerClass = 32;

// The erasures that bring an index that is over its cap down to nine tenths of it: first timings
// of revisions that no catalogue has, then whole problems, least recently used first. Pinned
// problems stay. Catalogues beyond a class's best 32 go too.
std::vector<Change> PlanEviction(const Index& index, int64_t max_measurements);

}  // namespace kjudge
