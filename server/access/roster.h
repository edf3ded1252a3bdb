#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "kernels/base/status.h"
#include "server/access/caller.h"

namespace kjudge {

// What a caller showed, by its SHA-256. The daemon keeps no client's secret.
struct Proof {
  enum class Kind : uint8_t { kNone, kToken, kCertificate };

  // From an Authorization header; none unless it has a bearer token.
  static Proof OfBearer(absl::string_view authorization);

  Kind kind = Kind::kNone;
  std::string digest;
};

// The clients file: a line of NAME ROLE KIND SHA256 for each credential.
class Roster {
 public:
  // An error never quotes the file, which may be a key that was named by mistake.
  static absl::StatusOr<Roster> Read(const std::string& path, bool takes_certificates);

  // UNAUTHENTICATED, with the cause, unless it is listed.
  absl::StatusOr<Caller> Identify(const Proof& proof) const;

  size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    Proof::Kind kind;
    Caller caller;
  };

  absl::Status Add(absl::string_view line, bool takes_certificates);

  absl::flat_hash_map<std::string, Entry> entries_;  // By digest.
};

}  // namespace kjudge
