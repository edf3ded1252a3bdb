#pragma once

#include "server/dispatch/dispatcher.h"

namespace kjudge {

// Queues for idle tuning the problems that imported files wanted, unless they are for other
// hardware.
void QueueImportedDemand(const Ledger& ledger, const Dispatcher& dispatcher);

}  // namespace kjudge
