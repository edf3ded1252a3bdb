#pragma once

#include <mutex>
#include <string>

#include "absl/container/node_hash_map.h"
#include "judge_store/ledger.h"
#include "server/base/task_loop.h"

namespace kjudge {

// Counts the picks that this daemon gives, and keeps the store's counts near its own. Every daemon
// reads every write, so a count is stored again only once it has grown by a tenth. Thread-safe.
class UsageMeter {
 public:
  // Past this many different picks between two writes, new ones go uncounted.
  static constexpr size_t kMostPending = 50'000;

  // `counter` tells this daemon's records from all others', across restarts.
  UsageMeter(Ledger& ledger, std::string counter, std::string host);

  void Count(const std::string& device_class, const std::string& problem, const ImplId& kernel,
             int64_t calls);
  // Stores every count exactly.
  absl::Status Flush() { return Store(/*exactly=*/true); }
  // The same for the last time, when the journal takes what the store cannot.
  absl::Status Close();

 private:
  struct Tally {
    Usage usage;                  // Its count is of the calls that are not known to be stored.
    std::optional<int64_t> base;  // What they add to, so that a repeated write counts once.
  };

  absl::Status Store(bool exactly);
  TaskLoop::Clock::time_point OnTimer();

  Ledger& ledger_;
  std::string counter_;
  std::string host_;
  std::mutex store_mutex_;  // Held for the whole of a write.
  std::mutex mutex_;
  absl::node_hash_map<uint64_t, Tally> tallies_;
  TaskLoop::Clock::time_point next_write_;
  TaskLoop loop_;
};

}  // namespace kjudge
