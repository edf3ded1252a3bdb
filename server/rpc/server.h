#pragma once

#include <functional>

#include "server/access/keyring.h"
#include "server/daemon/daemon.h"

namespace kjudge {

enum class Command : uint8_t { kNone, kReload, kStop };
using CommandSource = std::function<Command(bool wait)>;

// Listens, starts the daemon, and serves it until `next_command` returns kStop. Then it shuts down:
// runs get a moment to finish, and everything else is told UNAVAILABLE. During the start, calls are
// told so, and kStop ends the process. With a keyring, each TCP address has TLS and needs
// credentials.
absl::Status Serve(Daemon& daemon, const std::shared_ptr<Keyring>& keyring,
                   const CommandSource& next_command);

}  // namespace kjudge
