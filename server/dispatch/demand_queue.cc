#include "server/dispatch/demand_queue.h"

#include "kernels/base/checked_math.h"
#include "kernels/core/ranked_list.h"

namespace kjudge {

std::string Demand::Key() const {
  return absl::StrCat(device, "|", problem, "|", requirements.threads,
                      requirements.deterministic ? "d" : "|", requirements.max_error.value_or(-1),
                      "|", requirements.max_workspace_bytes.value_or(-1));
}

void DemandQueue::Note(Demand demand, const Need& need) {
  std::string key = demand.Key();
  const std::lock_guard lock(mutex_);
  const auto [at, added] = accounts_.try_emplace(std::move(key));
  Account& account = at->second;
  Queue::node_type node;
  if (added) {
    account.priority.arrival = ++arrivals_;
  } else {
    node = Take(account.priority);
  }
  account.calls = SaturatingAdd(account.calls, need.calls);
  const double stake =
      static_cast<double>(account.calls) * need.doubt * static_cast<double>(need.kernel_ns);
  const Priority priority{.dormant = need.confident && stake < kStakeThatRepaysTuningNs,
                          .minus_stake = -stake,
                          .arrival = account.priority.arrival};
  account.priority = priority;
  if (by_priority_.size() >= capacity_)
    accounts_.erase(Take(by_priority_.rbegin()->first).mapped().Key());
  if (!priority.dormant) ++wanted_;
  if (added) {
    by_priority_.emplace(priority, std::move(demand));
  } else {
    node.key() = priority;
    by_priority_.insert(std::move(node));
  }
}

DemandQueue::Queue::node_type DemandQueue::Take(Priority priority) {
  if (!priority.dormant) --wanted_;
  return by_priority_.extract(priority);
}

std::optional<Demand> DemandQueue::Peek(const std::string& device) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [priority, demand] : by_priority_) {
    if (priority.dormant) break;
    if (demand.device == device) return demand;
  }
  return std::nullopt;
}

void DemandQueue::Remove(const Demand& demand) {
  const std::string key = demand.Key();
  const std::lock_guard lock(mutex_);
  if (const auto node = accounts_.extract(key)) Take(node.mapped().priority);
}

size_t DemandQueue::size() const {
  const std::lock_guard lock(mutex_);
  return wanted_;
}

}  // namespace kjudge
