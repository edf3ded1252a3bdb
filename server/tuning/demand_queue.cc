#include "server/tuning/demand_queue.h"

namespace kjudge {

std::string Demand::Key() const {
  return absl::StrCat(device, "|", problem, "|", requirements.threads,
                      requirements.deterministic ? "d" : "|", requirements.max_error.value_or(-1),
                      "|", requirements.max_workspace_bytes.value_or(-1));
}

void DemandQueue::Note(Demand demand) {
  std::string key = demand.Key();
  const std::lock_guard lock(mutex_);
  if (const auto known = priorities_.find(key); known != priorities_.end()) {
    auto node = by_priority_.extract(known->second);
    --known->second.first;
    node.key() = known->second;
    by_priority_.insert(std::move(node));
    return;
  }
  if (by_priority_.size() >= capacity_) {
    const auto least = std::prev(by_priority_.end());
    priorities_.erase(least->second.Key());
    by_priority_.erase(least);
  }
  const Priority priority{-1, ++arrivals_};
  priorities_.emplace(std::move(key), priority);
  by_priority_.emplace(priority, std::move(demand));
}

std::optional<Demand> DemandQueue::Peek(const std::string& device) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [priority, demand] : by_priority_) {
    if (demand.device == device) return demand;
  }
  return std::nullopt;
}

void DemandQueue::Remove(const Demand& demand) {
  const std::string key = demand.Key();
  const std::lock_guard lock(mutex_);
  if (const auto node = priorities_.extract(key)) by_priority_.erase(node.mapped());
}

size_t DemandQueue::size() const {
  const std::lock_guard lock(mutex_);
  return by_priority_.size();
}

}  // namespace kjudge
