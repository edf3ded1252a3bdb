#pragma once

#include <memory>
#include <thread>

#include "client/picks/pick_cache.h"
#include "client/transport/connection.h"

namespace kjudge {

// Tells the daemon how often picks were given from a cache: every few seconds, and when it is
// destroyed. The cache must outlive it.
class HitReporter {
 public:
  HitReporter(std::shared_ptr<Connection> connection, PickCache& cache);

 private:
  void Report() const;

  std::shared_ptr<Connection> connection_;
  PickCache& cache_;
  std::jthread thread_;
};

}  // namespace kjudge
