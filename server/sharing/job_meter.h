#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "judge_store/ledger.h"
#include "server/base/task_loop.h"
#include "server/sharing/choice.h"

namespace kjudge {

// How one ask spent its time.
struct Effort {
  enum class Activity : uint8_t { kNeither, kWaiting, kTuning };

  void TurnTo(Activity next, TaskLoop::Clock::time_point now);

  std::chrono::nanoseconds waiting{0};
  std::chrono::nanoseconds tuning{0};
  bool timed = false;  // Kernels were timed for it, by its caller or by the daemon.
  Activity activity = Activity::kNeither;
  TaskLoop::Clock::time_point since;
};

// Adds up what this daemon does for each job, and keeps the store's tallies near its own.
// Thread-safe.
class JobMeter {
 public:
  static constexpr size_t kMostRefusals = 100;

  explicit JobMeter(Ledger& ledger);

  // `chosen` has every candidate, and is null for an ask that failed.
  void CountAsk(const Choice& choice, const Chosen* chosen, const Effort& effort);
  // Calls that a client answered from its cache.
  void CountCalls(const std::string& job, const std::string& problem, const ImplId& kernel,
                  int64_t calls);
  void Forget(const std::string& job);

  // Over all daemons. It takes a view's index, since a caller that holds one may not take another.
  JobTally TotalOf(const Job& job, const Index& index) const;

  // Waits for the store, or in an outage for the journal.
  absl::Status Close() { return Store(/*for_the_last_time=*/true); }

 private:
  struct Account {
    JobTally tally;
    // By problem and kernel: what one call gains over the default variant.
    absl::flat_hash_map<std::pair<std::string, uint64_t>, int64_t> leads;
    bool has_news = false;
    int64_t stored_kernel_saved_ns = 0;
  };

  Account& AccountOf(const Job& job);
  absl::Status Store(bool for_the_last_time);
  TaskLoop::Clock::time_point OnTimer();

  Ledger& ledger_;
  uint64_t counter_;
  std::mutex store_mutex_;    // Held for the whole of a write.
  mutable std::mutex mutex_;  // Taken after a view of the index, never before.
  std::map<std::string, Account> accounts_;
  TaskLoop::Clock::time_point next_write_;
  TaskLoop loop_;
};

}  // namespace kjudge
