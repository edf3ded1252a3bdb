#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "kernels/base/status.h"

namespace kjudge {

struct Invalidation {
  uint64_t generation = 0;
  bool reset = false;
  std::vector<uint64_t> keys;
};

// Collects invalidations for each watcher until it is ready for them. A watcher that falls behind
// gets one reset instead, so a slow one costs bounded memory. Thread-safe.
class InvalidationHub {
 public:
  static constexpr size_t kMaxPendingKeys = 1024;
  static constexpr size_t kMaxWatchers = 65'536;

  class Watcher {
   public:
    virtual ~Watcher() = default;
    // There is something to Take.
    virtual void Wake() = 0;
    // The daemon is stopping.
    virtual void Dismiss() = 0;

   private:
    friend class InvalidationHub;
    std::optional<Invalidation> pending_;
  };

  // The watcher starts with a reset. `generation` is read after it is listed, so that it misses
  // nothing.
  absl::Status Add(const std::shared_ptr<Watcher>& watcher,
                   const std::function<uint64_t()>& generation);
  void Remove(const Watcher* watcher);
  std::optional<Invalidation> Take(Watcher& watcher);

  void Publish(const Invalidation& invalidation);
  void Close();

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<Watcher>> watchers_;
  bool closed_ = false;
};

}  // namespace kjudge
