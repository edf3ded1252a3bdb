#include "client/picks/pick_cache.h"

#include <utility>

namespace kjudge {

PickCache::List PickCache::FindAny(const Query::Key& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : found->second.list;
}

void PickCache::Insert(const Query::Key& key, List list, Revision revision, uint64_t watch_key,
                       uint64_t neighbours_key, std::shared_ptr<const Origin> origin) {
  const std::lock_guard lock(mutex_);
  const auto [at, added] = entries_.try_emplace(key);
  Entry& entry = at->second;
  if (!added && entry.revision.instance == revision.instance &&
      entry.revision.count > revision.count)
    return;
  // A pick that is only confirmed goes on counting.
  const bool same_pick = entry.origin != nullptr && origin != nullptr &&
                         entry.list->candidates[0].impl_id == list->candidates[0].impl_id &&
                         entry.list->candidates[0].device == list->candidates[0].device;
  if (!same_pick) SaveHits(entry);
  entry = {.list = std::move(list),
           .revision = revision,
           .floor = static_cast<uint32_t>(watch_key % kFloors),
           .second_floor =
               static_cast<uint32_t>((neighbours_key == 0 ? watch_key : neighbours_key) % kFloors),
           .hits = entry.hits,
           .origin = std::move(origin)};
  if (added) arrival_order_.push_back(key);
  if (entries_.size() > capacity_) {
    SaveHits(entries_.at(arrival_order_.front()));
    entries_.erase(arrival_order_.front());
    arrival_order_.pop_front();
  }
}

void PickCache::Forget(const Query::Key& key) {
  const std::lock_guard lock(mutex_);
  // The entry stays, because the arrival order lists it.
  const auto found = entries_.find(key);
  if (found == entries_.end()) return;
  SaveHits(found->second);
  found->second = {};
}

void PickCache::CountHit(const Query::Key& key) {
  const std::lock_guard lock(mutex_);
  if (const auto found = entries_.find(key); found != entries_.end()) ++found->second.hits;
}

void PickCache::SaveHits(Entry& entry) {
  constexpr size_t kMostSaved = 65'536;  // Beside the entries', while no daemon takes them.
  const int64_t calls = std::exchange(entry.hits, 0);
  if (calls > 0 && entry.origin != nullptr && saved_hits_.size() < capacity_ + kMostSaved)
    saved_hits_.push_back({entry.origin, entry.list, calls});
}

std::vector<PickCache::Hits> PickCache::TakeHits() {
  const std::lock_guard lock(mutex_);
  for (auto& [key, entry] : entries_) SaveHits(entry);
  return std::exchange(saved_hits_, {});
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
