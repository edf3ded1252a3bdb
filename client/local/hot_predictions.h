#pragma once

#include <algorithm>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "client/query.h"
#include "kernels/core/ranked_list.h"

namespace kjudge {

// Counts the calls of picks that were only predicted. Thread-safe.
class HotPredictions {
 public:
  // Whether timing it would now repay its cost. If it stays predicted, that takes ever more calls.
  bool CountCall(const Query::Key& key, const Candidate& pick) {
    if (pick.evidence != Evidence::kPredicted) return false;
    const std::lock_guard lock(mutex_);
    if (stakes_.size() >= kCapacity) stakes_.clear();
    auto& [ns, due_ns] = stakes_[key];
    ns += std::max(1 - pick.confidence, 0.01) * static_cast<double>(pick.kernel_ns);
    if (ns < due_ns) return false;
    due_ns = 2 * ns;
    return true;
  }

 private:
  static constexpr size_t kCapacity = 65'536;

  struct Stake {
    double ns = 0;
    double due_ns = kStakeThatRepaysTuningNs;
  };

  std::mutex mutex_;
  absl::flat_hash_map<Query::Key, Stake> stakes_;
};

}  // namespace kjudge
