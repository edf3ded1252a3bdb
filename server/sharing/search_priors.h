#pragma once

#include <string>
#include <vector>

#include "judge_store/ledger.h"
#include "kernels/ranking/search/space.h"
#include "server/sharing/contest.h"

namespace kjudge {

// For the variants that were declared with parameters.
using ParametersByName = absl::flat_hash_map<std::string, std::string>;

inline const std::string& ParametersOf(const std::string& name, const ParametersByName& declared) {
  const auto found = declared.find(name);
  return found == declared.end() ? name : found->second;
}

// What the store knows of variants like these on the most similar problems, device classes and
// revisions, the nearest first. It holds the index only for one of them at a time.
std::vector<Prior> GatherPriors(const Ledger& ledger, const Contest& contest,
                                const ParametersByName& parameters, const SearchSpace& space);

}  // namespace kjudge
