#pragma once

#include <prometheus/metric_family.h>

#include <vector>

#include "server/access/keyring.h"
#include "server/access/shares.h"
#include "server/daemon/daemon.h"

namespace kjudge {

// The daemon's state, read at each scrape and so costing nothing between them. `keyring` may be
// null.
std::vector<prometheus::MetricFamily> ReadDaemonGauges(Daemon& daemon, const Shares& shares,
                                                       const Keyring* keyring);

}  // namespace kjudge
