#pragma once

#include <set>
#include <string>

#include "kernels/base/hash.h"
#include "server/base/task_loop.h"
#include "server/records/invalidation_hub.h"

namespace kjudge {

// Stands in invalidations for every answer about the op that is not measured.
inline uint64_t NeighboursKey(const std::string& op) { return StableHash(op) | 1; }

// Tells watchers that ops have new measurements. It does so at most once a second, or a cluster
// that is always tuning something would keep every client from caching a prediction. Thread-safe.
class NeighbourNews {
 public:
  explicit NeighbourNews(InvalidationHub& hub) : hub_(hub), loop_([this] { return Publish(); }) {}

  void Note(uint64_t generation, std::vector<std::string> ops) {
    if (ops.empty()) return;
    loop_.Post([this, generation, ops = std::move(ops)] {
      generation_ = generation;
      for (const std::string& op : ops) keys_.insert(NeighboursKey(op));
    });
  }

 private:
  using Clock = TaskLoop::Clock;

  Clock::time_point Publish() {
    constexpr std::chrono::seconds kPeriod{1};
    if (keys_.empty()) return Clock::now() + std::chrono::hours(1);
    if (Clock::now() >= next_) {
      hub_.Publish({.generation = generation_, .keys = {keys_.begin(), keys_.end()}});
      keys_.clear();
      next_ = Clock::now() + kPeriod;
    }
    return next_;
  }

  InvalidationHub& hub_;
  // Only the loop's thread uses these.
  std::set<uint64_t> keys_;
  uint64_t generation_ = 0;
  Clock::time_point next_;
  TaskLoop loop_;
};

}  // namespace kjudge
