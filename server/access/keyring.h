#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "server/access/roster.h"
#include "server/daemon/daemon_options.h"

namespace kjudge {

// One reading of the files, checked against each other.
struct Credentials {
  std::string certificate;
  std::string key;
  int64_t expires_unix_seconds = 0;
  std::string client_authority;  // Empty when only tokens are taken.
  Roster roster;
};

// The credentials in force. Thread-safe.
class Keyring {
 public:
  static absl::StatusOr<std::shared_ptr<Keyring>> Open(const TlsFiles& files);

  // Takes all of the files or none.
  absl::Status Reload();

  std::shared_ptr<const Credentials> current() const;

 private:
  explicit Keyring(TlsFiles files) : files_(std::move(files)) {}

  TlsFiles files_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Credentials> current_;
};

}  // namespace kjudge
