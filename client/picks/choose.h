#pragma once

#include <chrono>
#include <functional>

#include "client/transport/connection.h"

namespace kjudge {

// Tunes under a lease, and ends it. After ABORTED or UNAVAILABLE, the pick is asked for again, with
// any changes that it has made to the request.
using LeaseHandler = std::function<absl::Status(const v1::Lease&, v1::ChooseRequest&)>;

// Carries a Choose call through to its pick. It waits as long as the daemon says that tuning goes
// on, up to `wait`, and gives up with UNAVAILABLE once the daemon has been silent, or without
// its store, for `patience`.
absl::StatusOr<v1::RankResponse> Choose(Connection& connection, v1::ChooseRequest& request,
                                        std::chrono::milliseconds wait,
                                        Connection::Patience patience,
                                        const LeaseHandler& on_lease);

}  // namespace kjudge
