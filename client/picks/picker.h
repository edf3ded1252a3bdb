#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <thread>

#include "client/picks/choose.h"
#include "client/picks/lock_file.h"
#include "client/picks/pick_cache.h"

namespace kjudge {

// Whether the daemon, or its store, is away or has no room for now.
bool IsOutage(const absl::Status& status);

// Fills a PickCache, from the daemon or from a lock file, and keeps it fresh by watching for
// invalidations.
class Picker {
 public:
  // What an Op adds to a query.
  struct External {
    uint64_t id = 0;  // Keeps its entries apart from those of other ops with its name.
    std::string device_class;
    std::span<const DeclaredVariant> variants;
    v1::ChooseRequest request;  // With the declaration. A lease may change it.
    LeaseHandler on_lease;
  };

  // Takes what the options leave open from the environment.
  static absl::StatusOr<std::shared_ptr<Picker>> Create(std::shared_ptr<Connection> connection,
                                                        const ClientOptions& options);

  Query::Key KeyOf(const Query& query, uint64_t external_id = 0) const {
    return KeyIn(epoch_.load(std::memory_order_relaxed), query, external_id);
  }
  // For a query with no fresh entry.
  absl::StatusOr<PickCache::List> Fetch(const Query& query, External* external = nullptr) {
    return Fetch(query, external, external == nullptr ? 0 : external->id);
  }
  // Has the job's pick stored for a run on the daemon, which may be on another machine.
  absl::Status StorePickForRun(const Query& query);

  PickCache& cache() { return cache_; }
  JobEpoch job() const { return {job_, epoch_}; }
  void SetEpoch(uint64_t epoch) { epoch_ = epoch; }
  // Null without one.
  const LockFile* lock() const { return lock_ ? &*lock_ : nullptr; }
  OnUnreachable on_unreachable() const { return on_unreachable_; }

 private:
  using Clock = std::chrono::steady_clock;

  // In place of an external op's id, so that Pick never finds what was asked for a run.
  static constexpr uint64_t kForRun = 0x9e3779b97f4a7c15;

  Picker(std::shared_ptr<Connection> connection, const ClientOptions& options)
      : connection_(std::move(connection)),
        tuning_timeout_(options.tuning_timeout),
        cache_(options.cache_capacity) {}

  static Query::Key KeyIn(uint64_t epoch, const Query& query, uint64_t external_id) {
    return {query.key().first ^ external_id, query.key().second + epoch};
  }
  absl::StatusOr<PickCache::List> Fetch(const Query& query, External* external, uint64_t id);
  absl::StatusOr<RankedList> FromLock(const Query& query, uint64_t epoch,
                                      const External* external) const;
  absl::Status Ask(const Query& query, const JobEpoch& job, External* external, bool for_run,
                   Connection::Patience patience, v1::RankResponse& response);
  absl::Status WaitOutOutage(const Query& query, absl::FunctionRef<absl::Status()> ask) const;
  void Watch(const std::stop_token& stop);
  absl::Status Follow(size_t& skipped, const std::stop_token& stop);
  static void SleepUnlessStopped(std::chrono::milliseconds time, const std::stop_token& stop);
  // In hit_reporter.cc. They tell the daemon how often picks were given from the cache: every few
  // seconds, and when this is destroyed.
  void KeepReportingHits(const std::stop_token& stop);
  void ReportHits();

  std::shared_ptr<Connection> connection_;
  std::string job_;
  std::atomic<uint64_t> epoch_ = 0;
  std::optional<LockFile> lock_;
  OnUnreachable on_unreachable_ = OnUnreachable::kFallback;
  std::chrono::milliseconds tuning_timeout_;
  PickCache cache_;
  // Until then the daemon counts as away, and stale entries are given without asking. It is
  // cleared when the daemon is heard from.
  std::atomic<Clock::time_point> away_until_;
  std::once_flag watch_started_;
  std::jthread watch_;
  std::jthread reporter_;
};

}  // namespace kjudge
