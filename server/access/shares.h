#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "kernels/base/status.h"
#include "server/access/caller.h"

namespace kjudge {

// The daemon's bounded queues and tables.
enum class Resource : uint8_t { kCalls, kRuns, kTuning, kWaiters, kWatches, kBufferStreams };

inline constexpr std::array<const char*, 6> kResourceNames = {
    "calls", "runs", "tuning", "waiters", "watches", "buffer_streams"};

struct Claim {
  Resource resource;
  int64_t amount = 1;
  uint64_t work = 0;  // Unless it is 0, claims with the same work count once.
};

// Keeps one caller from filling a resource: a connection may hold a quarter of each, and all
// connections with one credential's name three quarters. Thread-safe.
class Shares : public std::enable_shared_from_this<Shares> {
 public:
  // Gives the claim back when its last copy goes.
  using Slot = std::shared_ptr<const void>;

  // RESOURCE_EXHAUSTED names the share that is used up.
  absl::StatusOr<Slot> Take(const Caller& caller, const Claim& claim);

  // The claims of all callers.
  int64_t claims(Resource resource) const;

 private:
  // A connection, or a name.
  using Holder = std::tuple<Resource, const void*, std::string>;
  struct Account {
    int64_t held = 0;
    std::map<uint64_t, int> sharers;  // By work.
  };

  bool HasRoom(const Holder& holder, const Claim& claim, int64_t share) const;
  void Release(const std::vector<Holder>& holders, const Claim& claim);

  mutable std::mutex mutex_;
  std::map<Holder, Account> accounts_;
  std::array<int64_t, kResourceNames.size()> claims_{};
};

}  // namespace kjudge
