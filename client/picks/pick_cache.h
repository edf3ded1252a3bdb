#pragma once

#include <algorithm>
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

  // What a list answered, for reporting its hits.
  struct Origin {
    Query query;
    std::string device_class;  // Of an Op's variants; otherwise empty.
  };
  struct Hits {
    std::shared_ptr<const Origin> origin;
    List list;
    int64_t calls = 0;
  };

  explicit PickCache(size_t capacity) : capacity_(capacity) {}

  // Null unless there is a fresh entry, which counts as a hit. Allocates nothing.
  List FindFresh(const Query::Key& key) const {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    if (found == entries_.end() || !IsFresh(found->second)) return nullptr;
    ++found->second.hits;
    return found->second.list;
  }
  // Fresh or stale.
  List FindAny(const Query::Key& key) const;

  // For a stale entry that was given all the same.
  void CountHit(const Query::Key& key);
  // Those since the last call, of entries that have an origin.
  std::vector<Hits> TakeHits();

  // When the cache is full, the oldest entry goes. The keys are those of a RankResponse.
  void Insert(const Query::Key& key, List list, Revision revision, uint64_t watch_key,
              uint64_t neighbours_key = 0, std::shared_ptr<const Origin> origin = nullptr);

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
    uint32_t floor = 0;
    uint32_t second_floor = 0;
    mutable int64_t hits = 0;
    std::shared_ptr<const Origin> origin;
  };
  struct KeyHash {
    size_t operator()(const Query::Key& key) const { return key.first; }
  };

  bool IsFresh(const Entry& entry) const {
    return entry.revision.instance == watched_.instance && entry.revision.count >= watched_.count &&
           (entry.revision.count >= highest_floor_ ||
            entry.revision.count >= std::max(floors_[entry.floor], floors_[entry.second_floor]));
  }
  void SaveHits(Entry& entry);

  size_t capacity_;
  mutable std::mutex mutex_;
  absl::flat_hash_map<Query::Key, Entry, KeyHash> entries_;
  std::deque<Query::Key> arrival_order_;
  std::vector<Hits> saved_hits_;
  Revision watched_;  // Instance 0 while there is no watch.
  std::vector<uint64_t> floors_ = std::vector<uint64_t>(kFloors);
  uint64_t highest_floor_ = 0;
};

}  // namespace kjudge
