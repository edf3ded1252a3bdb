#pragma once

#include <string>

#include "server/dispatch/demand_queue.h"
#include "server/dispatch/dispatcher.h"
#include "server/dispatch/usage_meter.h"

namespace kjudge {

// A pick that a client has given out from its cache.
struct CachedPick {
  CheckedProblem problem;
  Constraints constraints;
  Candidate pick;
  std::string device_class;  // Of the caller's own variants; otherwise empty.
  int64_t calls = 0;
};

// What callers have asked for: it queues problems for idle tuning, and counts picks for telemetry.
// Thread-safe.
class DemandTracker {
 public:
  struct Parts {
    const Dispatcher& dispatcher;
    const Ledger& ledger;
    DemandQueue* queue;  // Null when idle tuning is off.
    bool tune_idle_gpus;
    UsageMeter* meter;  // Null when telemetry is off.
  };

  explicit DemandTracker(const Parts& parts) : parts_(parts) {}

  // On each device that could win and has something unmeasured. `calls` may be 0, to weigh the
  // problem again.
  void QueueTuning(const Answer& answer, int64_t calls = 1);
  void QueueTuning(const CheckedProblem& problem, const Constraints& constraints, int64_t calls);
  // For the problems that imported files wanted, unless they are for other hardware.
  void QueueTuningOfImports();

  // A pick was given, or a kernel was run.
  void CountPick(const Answer& answer, const Candidate& pick);
  // Also queues its tuning. A kernel that is no longer known is passed over.
  void CountPick(const CachedPick& cached);

  DemandQueue* queue() const { return parts_.queue; }

 private:
  Parts parts_;
};

}  // namespace kjudge
