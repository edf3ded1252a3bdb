#pragma once

#include <string>

#include "kernels/ranking/entry.h"

namespace kjudge {

Provenance ProvenanceOf(const RankEntry& entry);

// Why the first of a non-empty order is first.
std::string DescribeDecision(const RankInput& input, const RankOrder& order);

// Why there is no candidate, and what is available.
std::string DescribeNoKernel(const RankInput& input, const std::vector<Rejection>& rejected);

}  // namespace kjudge
