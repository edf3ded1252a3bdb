#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>

namespace kjudge {

// Who may tune what: one lease for a contest (a problem with its class and variants), and one on
// a physical device. It owns no clock.
class LeaseTable {
 public:
  using Time = std::chrono::steady_clock::time_point;

  struct Claim {
    std::string contest;
    std::string device;
    uint64_t within = 0;  // A lease of the same caller, whose device this one may share.
  };

  // Fences rise from here.
  explicit LeaseTable(uint64_t first_fence) : next_fence_(first_fence) {}

  // These return a fence, or 0 for none.
  uint64_t HolderOf(const std::string& contest) const;
  uint64_t InTheWayOf(const Claim& claim) const;

  // For a claim with nothing in its way.
  uint64_t Grant(Claim claim, Time now, std::chrono::nanoseconds term);
  void SetTerm(uint64_t fence, std::chrono::nanoseconds term) { leases_.at(fence).term = term; }
  // Starts the term again, and that of each lease that this one is within.
  void Renew(uint64_t fence, Time now);
  bool HasLapsed(uint64_t fence, Time now) const;
  // Lets others use its device, until it is next renewed.
  void ShareDevice(uint64_t fence) { leases_.at(fence).shares_device = true; }
  void Release(uint64_t fence);

  // Keeps a contest and a device from everyone for a while, as a lease with no holder.
  void Rest(Claim claim, Time now, std::chrono::nanoseconds term);
  void DropRested(Time now);

 private:
  struct Lease {
    Claim claim;
    std::chrono::nanoseconds term;
    Time renewed;
    bool resting = false;
    bool shares_device = false;
  };

  bool IsWithin(const Claim& claim, uint64_t fence) const;

  uint64_t next_fence_;
  std::map<uint64_t, Lease> leases_;
};

}  // namespace kjudge
