#pragma once

#include <atomic>
#include <map>

#include "judge_store/store_lease.h"
#include "proto/convert_sharing.h"
#include "server/sharing/loss_history.h"
#include "server/sharing/waiter.h"

namespace kjudge {

// Grants leases to waiters, takes their results, and decides which variant a lost lease is held
// against. Each is backed by the store's, which keeps other daemons' waiters off the same problem.
// Only the coordinator's thread may use it, except for `runs`.
class LeaseOffice {
 public:
  // Ends a waiter's call with an error.
  using Dismiss = std::function<void(const WaiterPtr&, const absl::Status&)>;

  LeaseOffice(Ledger& ledger, std::chrono::milliseconds term, Dismiss dismiss);

  // Whether the waiter has tuning to wait for. If it is its turn, that is its own.
  absl::StatusOr<bool> Attend(const WaiterPtr& waiter, const RankedList& ranked);

  absl::Status Renew(uint64_t fence, const std::string& variant);
  // Returns the holder, which is now ready for its pick unless it gave the lease up.
  absl::StatusOr<WaiterPtr> End(uint64_t fence, std::vector<VariantResult> results);
  // Both do nothing for a waiter without a lease. Only the first blames a variant.
  void Lose(const WaiterPtr& holder, Failure how);
  void Release(Waiter& holder);

  bool IsBeingTuned(const Waiter& waiter) const {
    return table_.HolderOf(waiter.claim.contest) != 0;
  }
  // Whether another daemon has lately been found tuning what a waiter here needs.
  bool WaitsOnOtherDaemons();
  // Whether a lease has ended since the last call.
  bool TakeEnded() { return std::exchange(ended_, false); }
  int64_t runs() const { return runs_; }

 private:
  using Clock = std::chrono::steady_clock;

  absl::StatusOr<WaiterPtr> HolderOf(uint64_t fence) const;
  // Whether the waiter has tuning to wait for, when nobody here is in its way.
  absl::StatusOr<bool> TakeTurn(const WaiterPtr& waiter);
  void Grant(const WaiterPtr& waiter, LeaseOrder order, StoreLease shared);
  // Renews it and those that it is within, in the store. False if another daemon has taken it over.
  bool Publish(uint64_t fence);
  absl::Status Confirm(const WaiterPtr& holder);
  void Blame(const Waiter& waiter, const KernelInfo& variant, Failure how);
  void SetTuningWithin(const Waiter& inner, bool tuning);

  Ledger& ledger_;
  std::chrono::milliseconds term_;
  Dismiss dismiss_;
  LeaseTable table_;
  LossHistory losses_;
  std::map<uint64_t, WaiterPtr> holders_;
  std::map<uint64_t, StoreLease> shared_;  // By the fence of the lease here.
  // When each contest was last found leased by another daemon.
  std::map<std::string, Clock::time_point> elsewhere_;
  bool ended_ = false;
  std::atomic<int64_t> runs_ = 0;
};

}  // namespace kjudge
