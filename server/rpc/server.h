#pragma once

#include <functional>

#include "server/daemon.h"

namespace kjudge {

// Serves the daemon's addresses until `wait_for_stop` returns, then shuts down: runs get a moment
// to finish, and everything else is told UNAVAILABLE.
absl::Status Serve(Daemon& daemon, const std::function<void()>& wait_for_stop);

}  // namespace kjudge
