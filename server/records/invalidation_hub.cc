#include "server/records/invalidation_hub.h"

#include <algorithm>

namespace kjudge {

absl::Status InvalidationHub::Add(const std::shared_ptr<Watcher>& watcher,
                                  const std::function<uint64_t()>& generation) {
  {
    const std::lock_guard lock(mutex_);
    if (closed_) return absl::UnavailableError("the daemon is shutting down");
    if (watchers_.size() >= kMaxWatchers) {
      return Error(absl::StatusCode::kResourceExhausted, "the daemon is at its limit of ",
                   kMaxWatchers, " watchers");
    }
    watchers_.push_back(watcher);
    watcher->pending_ = {.generation = generation(), .reset = true};
  }
  watcher->Wake();
  return absl::OkStatus();
}

void InvalidationHub::Remove(const Watcher* watcher) {
  const std::lock_guard lock(mutex_);
  std::erase_if(watchers_, [watcher](const auto& listed) { return listed.get() == watcher; });
}

std::optional<Invalidation> InvalidationHub::Take(Watcher& watcher) {
  const std::lock_guard lock(mutex_);
  return std::exchange(watcher.pending_, std::nullopt);
}

void InvalidationHub::Publish(const Invalidation& invalidation) {
  std::vector<std::shared_ptr<Watcher>> to_wake;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& watcher : watchers_) {
      std::optional<Invalidation>& slot = watcher->pending_;
      if (!slot) to_wake.push_back(watcher);
      Invalidation& pending = slot ? *slot : slot.emplace();
      pending.generation = std::max(pending.generation, invalidation.generation);
      pending.reset |=
          invalidation.reset || pending.keys.size() + invalidation.keys.size() > kMaxPendingKeys;
      if (pending.reset) {
        pending.keys.clear();
      } else {
        pending.keys.insert(pending.keys.end(), invalidation.keys.begin(), invalidation.keys.end());
      }
    }
  }
  for (const auto& watcher : to_wake) watcher->Wake();
}

void InvalidationHub::Close() {
  std::vector<std::shared_ptr<Watcher>> watchers;
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    watchers.swap(watchers_);
  }
  for (const auto& watcher : watchers) watcher->Dismiss();
}

}  // namespace kjudge
