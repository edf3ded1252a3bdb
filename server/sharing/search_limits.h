#pragma once

#include <cstdint>
#include <utility>

#include "judge_store/facts.h"
#include "kernels/base/limits.h"

namespace kjudge {

// As in sharing.proto, with 0 for a limit that is not given.
struct SearchLimits {
  static constexpr int64_t kDefaultTrials = 128;

  int64_t trials = 0;
  int64_t budget_ns = 0;
  int parallel_compiles = 0;

  bool is_default() const { return trials == 0 && budget_ns == 0; }

  // Otherwise so many variants are timed together.
  bool AppliesTo(size_t variants) const {
    return variants > kMaxTimedWhole || (trials > 0 && std::cmp_less(trials, variants)) ||
           (budget_ns > 0 && variants > 2);
  }

  // Whether a search that came so far is to go on. One that had a budget is enough by default.
  bool GoesBeyond(const SearchRecord& record) const {
    if (is_default()) return record.budget_ns == 0 && record.trials < kDefaultTrials;
    return trials > record.trials || budget_ns > record.budget_ns;
  }
};

}  // namespace kjudge
