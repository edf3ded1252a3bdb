#pragma once

#include "server/dispatch/dispatcher.h"

namespace kjudge {

// A pick that a client has given out from its cache.
struct CachedPick {
  CheckedProblem problem;
  Constraints constraints;
  Candidate pick;
  std::string device_class;  // Of the caller's own variants; otherwise empty.
  int64_t calls = 0;
};

// Counts it for telemetry and as demand for tuning. A kernel that is no longer known is passed
// over.
void CountCachedPick(const CachedPick& cached, const Dispatcher& dispatcher, const Ledger& ledger);

}  // namespace kjudge
