#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <thread>

#include "client/pick_cache.h"

namespace kjudge {

class Connection;

// Fills a PickCache from the daemon, and keeps it fresh by watching for invalidations.
class Picker {
 public:
  Picker(std::shared_ptr<Connection> connection, size_t capacity)
      : connection_(std::move(connection)), cache_(capacity) {}

  // For a query with no fresh entry.
  absl::StatusOr<PickCache::List> Fetch(const Query& query);

  PickCache& cache() { return cache_; }

 private:
  using Clock = std::chrono::steady_clock;

  void Watch(const std::stop_token& stop);

  std::shared_ptr<Connection> connection_;
  PickCache cache_;
  // Until then the daemon counts as away, and stale entries are given without asking.
  std::atomic<Clock::time_point> away_until_;
  std::once_flag watch_started_;
  std::jthread watch_;
};

}  // namespace kjudge
