#pragma once

#include <string>
#include <vector>

#include "kernels/base/status.h"
#include "proto/transport/pem.h"

namespace kjudge {

// Both in PEM form.
struct Issued {
  std::string certificate;
  std::string key;
};

// Keys are P-256. An authority lasts twenty years, and what it signs five.
absl::StatusOr<Issued> IssueAuthority();
// `hosts` are names or IP addresses. It cannot serve as a client's, nor a client's as a daemon's.
absl::StatusOr<Issued> IssueForDaemon(const KeyPair& authority,
                                      const std::vector<std::string>& hosts);
absl::StatusOr<Issued> IssueForClient(const KeyPair& authority, const std::string& name);

// 256 random bits.
absl::StatusOr<std::string> IssueToken();

}  // namespace kjudge
