#pragma once

#include <atomic>
#include <map>

#include "judge_store/store_lease.h"
#include "proto/convert_sharing.h"
#include "server/sharing/loss_history.h"
#include "server/sharing/wait.h"

namespace kjudge {

// The store's side of this daemon's leases, by their fences here: it keeps other daemons off the
// same problem, stores results, and holds a lost lease against a variant. Its methods wait for the
// store, so only the clerk may use it, except for `runs`.
class LeaseRecords {
 public:
  enum class Turn : uint8_t { kAnotherDaemons, kOurs, kOursAfterALoss };
  struct Acquired {
    Turn turn = Turn::kAnotherDaemons;
    uint64_t store_fence = 0;
    int terms = 1;  // How many times the usual its term is.
  };

  struct Loss {
    const KernelInfo* running = nullptr;
    Failure how = Failure::kHang;
    std::chrono::steady_clock::time_point granted;  // The holder's latest order.
  };

  LeaseRecords(Ledger& ledger, std::chrono::milliseconds term) : ledger_(ledger), term_(term) {}

  // Once it is ours, the index has what the last holder stored.
  Acquired Acquire(uint64_t fence, const std::string& key, const AskerPtr& holder);
  // False if another daemon has taken it over. `running` is a variant's name, or empty.
  bool Renew(uint64_t fence, std::chrono::milliseconds term, const std::string& running);
  // Returns why the results are only in memory; empty if they are on a disk.
  absl::StatusOr<std::string> Report(uint64_t fence, const LeaseOrder& order,
                                     std::vector<VariantResult> results);
  // With a `rest`, the lease is kept from other daemons for so long.
  void Lose(uint64_t fence, const Loss& loss, std::chrono::milliseconds rest);
  // Frees a lease that the ask has outlived, and takes back what was held against its variants.
  void Forgive(const Choice& choice);
  void Release(uint64_t fence) { held_.erase(fence); }

  int64_t runs() const { return runs_; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Held {
    StoreLease lease;
    std::string key;
    AskerPtr holder;
    Clock::time_point granted;
  };

  TuningCost CostOf(const Held& held) const;
  void Blame(const Choice& choice, const Loss& loss);

  Ledger& ledger_;
  std::chrono::milliseconds term_;
  LossHistory losses_;
  std::map<uint64_t, Held> held_;
  std::atomic<int64_t> runs_ = 0;
};

}  // namespace kjudge
