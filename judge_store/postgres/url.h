#pragma once

#include <string>
#include <vector>

#include "kernels/base/status.h"

namespace kjudge {

// The URL's user, hosts, ports and database: all that may be shown of it. INVALID_ARGUMENT for a
// malformed one, with a message that repeats none of it.
absl::StatusOr<std::string> DescribePostgresUrl(const std::string& url);

// Empty parts are left to the URL, or to libpq's defaults.
struct PostgresHost {
  std::string name;
  std::string address;
  std::string port;
};

// The hosts of a URL that names several, and otherwise one with empty parts.
std::vector<PostgresHost> HostsOf(const std::string& url);

}  // namespace kjudge
