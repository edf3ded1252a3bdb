#pragma once

#include <functional>

#include "server/access/keyring.h"
#include "server/daemon/daemon.h"

namespace kjudge {

enum class Command : uint8_t { kReload, kStop };

// Serves the daemon's addresses until `next_command` returns kStop, then shuts down: runs get a
// moment to finish, and everything else is told UNAVAILABLE. With a keyring, each TCP address has
// TLS and needs credentials.
absl::Status Serve(Daemon& daemon, const std::shared_ptr<Keyring>& keyring,
                   const std::function<Command()>& next_command);

}  // namespace kjudge
