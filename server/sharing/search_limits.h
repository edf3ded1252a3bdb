#pragma once

#include <cstdint>
#include <utility>

#include "judge_store/facts.h"
#include "kernels/base/checked_math.h"
#include "kernels/base/limits.h"

namespace kjudge {

// With fewer, a jury that finds nothing would take too many of them.
inline constexpr int64_t kLeastTrialsForAJury = 64;

// As in sharing.proto, with 0 for a limit that is not given.
struct SearchLimits {
  int64_t trials = 0;
  int64_t budget_ns = 0;
  int parallel_compiles = 0;
  bool spares_jury = false;

  bool is_default() const { return trials == 0 && budget_ns == 0; }

  bool CountsJurors(size_t variants) const {
    return trials > 0 && std::cmp_less(trials, variants) && !spares_jury;
  }
  bool BindsJury(size_t variants) const { return budget_ns > 0 || CountsJurors(variants); }

  // Otherwise so many variants are timed together.
  bool AppliesTo(size_t variants) const {
    return variants > kMaxTimedWhole || (trials > 0 && std::cmp_less(trials, variants)) ||
           (budget_ns > 0 && variants > 2);
  }

  // Whether a search that came so far is to go on. One that its budget ended is enough by default.
  // One that is past these limits, under larger ones, need not be waited for.
  bool GoesBeyond(const SearchRecord& record, int64_t tried) const {
    if (is_default())
      return record.budget_ns == 0 && record.trials < kDefaultTrials && tried < 2 * kDefaultTrials;
    const bool has_trials = trials == 0 || (trials > record.trials && trials >= tried);
    const bool wants_time =
        budget_ns > record.budget_ns || (trials > 0 && record.budget_ns == kUnbounded);
    return has_trials && (budget_ns == 0 || (wants_time && budget_ns > record.spent_ns));
  }
};

}  // namespace kjudge
