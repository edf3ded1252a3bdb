#pragma once

#include <map>
#include <string>
#include <utility>

#include "kernels/core/impl_id.h"
#include "server/sharing/lease_table.h"

namespace kjudge {

// What this run of the daemon has seen of lost leases, beyond what the store keeps for each
// variant and problem. It forgets when it is full.
class LossHistory {
 public:
  void NoteLapse(const std::string& contest) {
    if (lapsed_.size() >= kCapacity) lapsed_.clear();
    lapsed_.try_emplace(contest);
  }
  bool HasLapsed(const std::string& contest) const { return lapsed_.contains(contest); }
  // The holder of a lease that lapsed has come back.
  void NoteOutlived(const std::string& contest) {
    if (const auto found = lapsed_.find(contest); found != lapsed_.end()) ++found->second;
  }
  int TimesOutlived(const std::string& contest) const {
    const auto found = lapsed_.find(contest);
    return found == lapsed_.end() ? 0 : found->second;
  }

  // Returns whether the variant had already lost a lease, on any problem, when this one was
  // granted. Leases that are lost together, as when a job is cancelled, count once.
  bool NoteLoss(const ImplId& variant, LeaseTable::Time granted, LeaseTable::Time now) {
    if (first_losses_.size() >= kCapacity) first_losses_.clear();
    return first_losses_.try_emplace(variant, now).first->second < granted;
  }

  // Returns whether it is a loss of its own. A search's ranks all run its anchor, and may all be
  // killed at once.
  bool NoteLossOn(const std::string& problem, const ImplId& variant, LeaseTable::Time granted,
                  LeaseTable::Time now) {
    if (last_losses_.size() >= kCapacity) last_losses_.clear();
    return std::exchange(last_losses_[{problem, variant}], now) < granted;
  }

  void Forget(const std::string& contest) { lapsed_.erase(contest); }
  void Forget(const ImplId& variant) { first_losses_.erase(variant); }

 private:
  static constexpr size_t kCapacity = 16'384;

  std::map<std::string, int> lapsed_;  // With how often a holder came back.
  std::map<ImplId, LeaseTable::Time> first_losses_;
  std::map<std::pair<std::string, ImplId>, LeaseTable::Time> last_losses_;
};

}  // namespace kjudge
