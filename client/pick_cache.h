#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "client/query.h"
#include "kernels/core/ranked_list.h"

namespace kjudge {

// A state of one run of one daemon.
struct Revision {
  uint64_t instance = 0;
  uint64_t count = 0;
};

// A bounded cache of ranked lists. Invalidations never touch entries: they raise floors, and an
// entry is fresh while its revision reaches them. So a reply that arrives after the invalidation
// which outdates it is stale from the start. Thread-safe.
class PickCache {
 public:
  using List = std::shared_ptr<const RankedList>;

  explicit PickCache(size_t capacity) : capacity_(capacity) {}

  // Null unless there is a fresh entry. Allocates nothing.
  List FindFresh(const Query::Key& key) const {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    return found != entries_.end() && IsFresh(found->second) ? found->second.list : nullptr;
  }
  // Fresh or stale.
  List FindAny(const Query::Key& key) const;

  // When the cache is full, the oldest entry goes.
  void Insert(const Query::Key& key, List list, Revision revision, uint64_t watch_key);

  // For a query that no longer has any answer.
  void Forget(const Query::Key& key);

  // A watch began, or had too much to say: what is older than `revision` is stale.
  void Reset(Revision revision);
  // Without a key, every problem. These ignore a daemon that is not being watched.
  void Invalidate(Revision revision, std::optional<uint64_t> watch_key);
  // The watch ended: everything is stale until the next reset.
  void Disconnect();

  bool watching() const;
  // A revision with which an entry of watch key 0 is fresh until the next reset.
  Revision Current() const;
  size_t size() const;

 private:
  // Problems that share a floor are refetched together, which costs only a call.
  static constexpr size_t kFloors = 16'384;

  struct Entry {
    List list;
    Revision revision;
    size_t floor = 0;
  };
  struct KeyHash {
    size_t operator()(const Query::Key& key) const { return key.first; }
  };

  bool IsFresh(const Entry& entry) const {
    return entry.revision.instance == watched_.instance && entry.revision.count >= watched_.count &&
           (entry.revision.count >= highest_floor_ || entry.revision.count >= floors_[entry.floor]);
  }

  size_t capacity_;
  mutable std::mutex mutex_;
  absl::flat_hash_map<Query::Key, Entry, KeyHash> entries_;
  std::deque<Query::Key> arrival_order_;
  Revision watched_;  // Instance 0 while there is no watch.
  std::vector<uint64_t> floors_ = std::vector<uint64_t>(kFloors);
  uint64_t highest_floor_ = 0;
};

}  // namespace kjudge
