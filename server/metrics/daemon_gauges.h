#pragma once

#include <prometheus/collectable.h>

#include <memory>

#include "server/access/keyring.h"
#include "server/access/shares.h"
#include "server/daemon/daemon.h"

namespace kjudge {

// The daemon's state, read at each scrape and so costing nothing between them. `keyring` may be
// null. All three must outlive the result.
std::shared_ptr<prometheus::Collectable> MakeDaemonGauges(Daemon& daemon, const Shares& shares,
                                                          const Keyring* keyring);

}  // namespace kjudge
