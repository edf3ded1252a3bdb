#pragma once

#include <prometheus/metric_family.h>

#include <functional>
#include <memory>
#include <vector>

#include "proto/transport/address.h"
#include "server/access/keyring.h"

namespace kjudge {

class HttpServer;

using MetricsSources = std::vector<std::function<std::vector<prometheus::MetricFamily>()>>;

// Serves /metrics: plainly on loopback, and elsewhere over TLS to any client with a token.
// `keyring` may be null for an address on loopback, and must outlive the result.
absl::StatusOr<std::shared_ptr<HttpServer>> ServeMetrics(Address address, MetricsSources sources,
                                                         const Keyring* keyring);

}  // namespace kjudge
