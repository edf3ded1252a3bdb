#pragma once

#include <span>
#include <vector>

#include "kernels/ranking/entry.h"

namespace kjudge {

// Prices the unmeasured ones of a site's admitted entries from the measurements of other problems,
// where those say more than an estimate.
void Predict(const RankInput& input, const Site& site, std::span<RankEntry* const> entries);

}  // namespace kjudge
