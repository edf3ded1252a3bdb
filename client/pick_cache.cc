#include "client/pick_cache.h"

#include <algorithm>

namespace kjudge {

PickCache::List PickCache::FindAny(const Query::Key& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : found->second.list;
}

void PickCache::Insert(const Query::Key& key, List list, Revision revision, uint64_t watch_key) {
  const std::lock_guard lock(mutex_);
  const auto [at, added] = entries_.try_emplace(key);
  Entry& entry = at->second;
  if (!added && entry.revision.instance == revision.instance &&
      entry.revision.count > revision.count)
    return;
  entry = {std::move(list), revision, watch_key % kFloors};
  if (added) arrival_order_.push_back(key);
  if (entries_.size() > capacity_) {
    entries_.erase(arrival_order_.front());
    arrival_order_.pop_front();
  }
}

void PickCache::Forget(const Query::Key& key) {
  const std::lock_guard lock(mutex_);
  // The entry stays, because the arrival order lists it.
  if (const auto found = entries_.find(key); found != entries_.end()) found->second = {};
}

bool PickCache::watching() const {
  const std::lock_guard lock(mutex_);
  return watched_.instance != 0;
}

Revision PickCache::Current() const {
  const std::lock_guard lock(mutex_);
  return {watched_.instance, std::max(watched_.count, floors_[0])};
}

void PickCache::Reset(Revision revision) {
  const std::lock_guard lock(mutex_);
  if (revision.instance == watched_.instance) {
    watched_.count = std::max(watched_.count, revision.count);
    return;
  }
  watched_ = revision;
  std::ranges::fill(floors_, 0);
  highest_floor_ = 0;
}

void PickCache::Invalidate(Revision revision, std::optional<uint64_t> watch_key) {
  const std::lock_guard lock(mutex_);
  if (revision.instance != watched_.instance) return;
  uint64_t& floor = watch_key ? floors_[*watch_key % kFloors] : watched_.count;
  floor = std::max(floor, revision.count);
  highest_floor_ = std::max(highest_floor_, revision.count);
}

void PickCache::Disconnect() {
  const std::lock_guard lock(mutex_);
  watched_ = {};
}

size_t PickCache::size() const {
  const std::lock_guard lock(mutex_);
  return entries_.size();
}

}  // namespace kjudge
