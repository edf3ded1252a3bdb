#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "judge_store/ledger.h"

namespace kjudge {

// Deletes jobs that nobody has used for their time to live.
class JobKeeper {
 public:
  // Keeps a job alive while it exists.
  using Attendance = std::shared_ptr<const void>;

  JobKeeper(Ledger& ledger, std::chrono::seconds time_to_live)
      : ledger_(ledger), time_to_live_(time_to_live) {}

  // Thread-safe. Ranks with warm caches make no calls, so their watches hold these.
  Attendance Attend(const std::string& job);
  // Thread-safe. Whether its deletion was under way when it was attended, and still is.
  bool IsExpiring(const std::string& job);

  // These wait for the store. The first returns when to call it again.
  std::chrono::steady_clock::time_point SweepIfDue();
  absl::Status Delete(const std::string& job);

 private:
  std::chrono::milliseconds period() const;
  void Sweep(int64_t unix_seconds);
  void Expire(const std::string& job, std::vector<Change> changes);
  // The jobs that have been attended since the last call.
  std::set<std::string> TakeAttended();

  Ledger& ledger_;
  std::chrono::seconds time_to_live_;
  std::chrono::steady_clock::time_point next_sweep_ = std::chrono::steady_clock::now() + period();
  std::mutex mutex_;
  std::map<std::string, Attendance> attended_;
  std::string expiring_;
};

}  // namespace kjudge
