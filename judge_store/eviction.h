#pragma once

#include <vector>

#include "judge_store/index.h"

namespace kjudge {

inline constexpr size_t kMaxUntimedPicks = 1'000'000;
inline constexpr size_t kMaxVerdicts = 1'000'000;
inline constexpr size_t kMaxUsageCounts = 100'000;
// For each class: this many of its workers', and as many of its clients'.
inline constexpr size_t kMaxCatalogues = 16;

// The erasures that bring an index that is over its cap down to nine tenths of it: first timings
// of revisions that no catalogue has, then whole problems, least recently used first. Pinned
// problems stay. A class's oldest catalogues go too, as do the oldest untimed picks, verdicts and
// counts.
std::vector<Change> PlanEviction(const Index& index, int64_t max_measurements);

}  // namespace kjudge
