#include "server/sharing/lease_table.h"

#include <algorithm>

namespace kjudge {

uint64_t LeaseTable::HolderOf(const std::string& contest) const {
  for (const auto& [fence, lease] : leases_) {
    if (lease.claim.contest == contest) return fence;
  }
  return 0;
}

uint64_t LeaseTable::InTheWayOf(const Claim& claim) const {
  if (const uint64_t holder = HolderOf(claim.contest)) return holder;
  for (const auto& [fence, lease] : leases_) {
    if (lease.claim.device == claim.device && !lease.shares_device && !IsWithin(claim, fence))
      return fence;
  }
  return 0;
}

bool LeaseTable::IsWithin(const Claim& claim, uint64_t fence) const {
  for (auto outer = leases_.find(claim.within); outer != leases_.end();
       outer = leases_.find(outer->second.claim.within)) {
    if (outer->first == fence) return true;
  }
  return false;
}

uint64_t LeaseTable::Grant(Claim claim, Time now, std::chrono::nanoseconds term) {
  // Naming a fence that is yet to come would make a cycle.
  if (!leases_.contains(claim.within)) claim.within = 0;
  leases_.emplace(next_fence_, Lease{std::move(claim), term, now});
  return next_fence_++;
}

void LeaseTable::Renew(uint64_t fence, Time now) {
  for (auto lease = leases_.find(fence); lease != leases_.end();
       lease = leases_.find(lease->second.claim.within)) {
    lease->second.renewed = now;
    lease->second.shares_device = false;
  }
}

bool LeaseTable::HasLapsed(uint64_t fence, Time now) const {
  const auto lease = leases_.find(fence);
  if (lease == leases_.end() || now - lease->second.renewed < lease->second.term) return false;
  // Its holder may be at work under an inner lease with a longer term.
  return std::ranges::none_of(leases_, [&](const auto& entry) {
    const Lease& inner = entry.second;
    return IsWithin(inner.claim, fence) && now - inner.renewed < inner.term;
  });
}

void LeaseTable::Release(uint64_t fence) { leases_.erase(fence); }

void LeaseTable::Rest(Claim claim, Time now, std::chrono::nanoseconds term) {
  claim.within = 0;
  leases_.at(Grant(std::move(claim), now, term)).resting = true;
}

void LeaseTable::DropRested(Time now) {
  std::erase_if(leases_, [now](const auto& entry) {
    return entry.second.resting && now - entry.second.renewed >= entry.second.term;
  });
}

}  // namespace kjudge
