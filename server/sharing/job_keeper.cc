#include "server/sharing/job_keeper.h"

#include <algorithm>
#include <ctime>

#include "kernels/base/limits.h"
#include "kernels/base/status.h"
#include "server/base/log.h"
#include "server/sharing/job_rules.h"

namespace kjudge {

JobKeeper::Attendance JobKeeper::Attend(const std::string& job) {
  if (job.empty()) return nullptr;
  const std::lock_guard lock(mutex_);
  Attendance& attendance = attended_[job];
  if (attendance == nullptr) attendance = std::make_shared<bool>();
  return attendance;
}

std::set<std::string> JobKeeper::TakeAttended() {
  const std::lock_guard lock(mutex_);
  std::set<std::string> names;
  for (const auto& [name, attendance] : attended_) names.insert(name);
  std::erase_if(attended_, [](const auto& entry) { return entry.second.use_count() == 1; });
  return names;
}

std::chrono::milliseconds JobKeeper::period() const {
  return std::min<std::chrono::milliseconds>(std::chrono::milliseconds(time_to_live_) / 4,
                                             std::chrono::minutes(1));
}

std::chrono::steady_clock::time_point JobKeeper::SweepIfDue() {
  if (std::chrono::steady_clock::now() < next_sweep_) return next_sweep_;
  Sweep(std::time(nullptr));
  return next_sweep_ = std::chrono::steady_clock::now() + period();
}

void JobKeeper::Sweep(int64_t unix_seconds) {
  const int64_t precision = std::min<int64_t>(time_to_live_.count() / 10, 3600);
  const std::set<std::string> attended = TakeAttended();
  std::vector<Change> uses;
  std::map<std::string, std::vector<Change>> expired;
  {
    const Ledger::View view = ledger_.Read();
    for (const auto& [name, entry] : view.index.sharing().jobs()) {
      const int64_t idle = unix_seconds - entry.job.used_unix_seconds;
      if (!attended.contains(name)) {
        if (idle > time_to_live_.count() + precision)
          expired[name] = DeleteJobChanges(view.index, entry);
      } else if (idle > precision) {
        uses.push_back(JobUseChange(entry, unix_seconds));
      }
    }
    // A job that is attended on another daemon has a time of use within the precision.
    for (const JobEntry* entry : JobsCrowdedOut(view.index, kMaxJobs / 2, kMaxJobPicks / 2,
                                                unix_seconds - (2 * precision))) {
      if (!attended.contains(entry->job.name))
        expired[entry->job.name] = DeleteJobChanges(view.index, *entry);
    }
  }
  // One at a time, since each may lose to another daemon's write. The next sweep tries again.
  for (Change& use : uses) ledger_.WriteAsync({std::move(use)}, [](const absl::Status&) {});
  for (auto& [name, changes] : expired) Expire(name, std::move(changes));
}

void JobKeeper::Expire(const std::string& job, std::vector<Change> changes) {
  std::unique_lock lock(mutex_);
  if (attended_.contains(job)) return;  // A rank has just come.
  expiring_ = job;
  lock.unlock();
  if (ledger_.Write(std::move(changes)).ok()) LogInfo(absl::StrCat("job ", job, " has expired"));
  lock.lock();
  expiring_.clear();
}

bool JobKeeper::IsExpiring(const std::string& job) {
  const std::lock_guard lock(mutex_);
  return !job.empty() && job == expiring_;
}

absl::Status JobKeeper::Delete(const std::string& job) {
  KJ_RETURN_IF_ERROR(ledger_.Write({}));  // So that a job just made elsewhere is found.
  return RetryConflicts([&]() -> absl::Status {
    std::vector<Change> changes;
    {
      const Ledger::View view = ledger_.Read();
      KJ_ASSIGN_OR_RETURN(const JobEntry* entry, FindJob(view.index, job));
      changes = DeleteJobChanges(view.index, *entry);
    }
    return ledger_.Write(std::move(changes));
  });
}

}  // namespace kjudge
