#include "server/access/shares.h"

#include "server/base/task_pool.h"
#include "server/devices/device_queue.h"
#include "server/records/invalidation_hub.h"
#include "server/running/buffer_server.h"
#include "server/sharing/coordinator.h"

namespace kjudge {
namespace {

struct Capacity {
  int64_t whole;
  const char* what;
};

constexpr std::array<Capacity, kResourceNames.size()> kCapacities = {{
    {TaskPool::kCapacity, "waiting calls, of which a large one counts as several"},
    {DeviceQueue::kCapacity, "runs and checks"},
    {DeviceQueue::kCapacity, "different tuning requests"},
    {Coordinator::kMaxWaiters, "callers waiting for tuning or a pick"},
    {InvalidationHub::kMaxWatchers, "watches"},
    {BufferServer::kMaxConnections, "buffer streams"},
}};

}  // namespace

absl::StatusOr<Shares::Slot> Shares::Take(const Caller& caller, const Claim& claim) {
  const auto index = static_cast<size_t>(claim.resource);
  const Capacity& capacity = kCapacities[index];
  const int64_t quarter = capacity.whole / 4;
  const auto refusal = [&capacity](absl::string_view who, int64_t share) {
    return Error(absl::StatusCode::kResourceExhausted, who, " is at its limit of ", share, " ",
                 capacity.what, "; try again when some have ended");
  };
  std::vector<Holder> holders = {{claim.resource, caller.connection, ""}};
  const std::lock_guard lock(mutex_);
  if (!HasRoom(holders[0], claim, quarter)) return refusal("this connection", quarter);
  if (!caller.name.empty()) {
    holders.emplace_back(claim.resource, nullptr, caller.name);
    if (!HasRoom(holders[1], claim, 3 * quarter))
      return refusal("the client " + caller.name, 3 * quarter);
  }
  for (const Holder& holder : holders) {
    Account& account = accounts_[holder];
    if (claim.work == 0 || ++account.sharers[claim.work] == 1) account.held += claim.amount;
  }
  ++claims_[index];
  return Slot(this, [self = shared_from_this(), holders = std::move(holders), claim](const void*) {
    self->Release(holders, claim);
  });
}

bool Shares::HasRoom(const Holder& holder, const Claim& claim, int64_t share) const {
  const auto account = accounts_.find(holder);
  return account == accounts_.end() || account->second.sharers.contains(claim.work) ||
         account->second.held + claim.amount <= share;
}

void Shares::Release(const std::vector<Holder>& holders, const Claim& claim) {
  const std::lock_guard lock(mutex_);
  --claims_[static_cast<size_t>(claim.resource)];
  for (const Holder& holder : holders) {
    Account& account = accounts_.at(holder);
    if (claim.work != 0 && --account.sharers.at(claim.work) > 0) continue;
    account.sharers.erase(claim.work);
    account.held -= claim.amount;
    if (account.held == 0) accounts_.erase(holder);
  }
}

int64_t Shares::claims(Resource resource) const {
  const std::lock_guard lock(mutex_);
  return claims_[static_cast<size_t>(resource)];
}

}  // namespace kjudge
