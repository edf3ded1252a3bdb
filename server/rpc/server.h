#pragma once

#include <memory>

#include "server/access/keyring.h"
#include "server/daemon/daemon.h"

namespace kjudge {

enum class Command : uint8_t { kNone, kReload, kStop };

// The process around a daemon.
class ServingProcess {
 public:
  virtual ~ServingProcess() = default;
  virtual Command PendingCommand() = 0;
  // It may return kNone, to be told again whether clients have used the daemon since the last call.
  virtual Command AwaitCommand(bool was_used) = 0;
  virtual void OnListening() = 0;
  virtual void OnServing() = 0;
};

// Listens, starts the daemon, and serves it until the command kStop. Then it shuts down:
// runs get a moment to finish, and everything else is told UNAVAILABLE. During the start, calls are
// told so, and kStop ends the process. With a keyring, each TCP address has TLS and needs
// credentials.
absl::Status Serve(Daemon& daemon, const std::shared_ptr<Keyring>& keyring,
                   ServingProcess& process);

}  // namespace kjudge
