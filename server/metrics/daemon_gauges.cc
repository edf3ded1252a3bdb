#include "server/metrics/daemon_gauges.h"

#include "absl/strings/match.h"

namespace kjudge {
namespace {

// One scrape's families.
class Readings {
 public:
  // By Prometheus's convention, a name that ends in _total is a counter's.
  Readings& Family(const char* name, const char* help) {
    families_.push_back({name, help,
                         absl::EndsWith(name, "_total") ? prometheus::MetricType::Counter
                                                        : prometheus::MetricType::Gauge});
    return *this;
  }

  void Add(auto value, std::vector<prometheus::ClientMetric::Label> labels = {}) {
    prometheus::ClientMetric& metric = families_.back().metric.emplace_back();
    metric.label = std::move(labels);
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
  }

  std::vector<prometheus::MetricFamily> Take() { return std::move(families_); }

 private:
  std::vector<prometheus::MetricFamily> families_;
};

void ReadStore(const Ledger& ledger, Readings& out) {
  const Ledger::Progress progress = ledger.progress();
  out.Family("kjudge_store_up", "Whether the store can be read and written")
      .Add(ledger.health().ok());
  out.Family("kjudge_store_lag_seconds", "Since memory was last known to have all of the store")
      .Add(std::chrono::duration<double>(progress.lag).count());
  out.Family("kjudge_store_unstored_records", "Held until the store can take them")
      .Add(progress.unstored);
  out.Family("kjudge_store_only_in_memory_records", "Those of them that are on no disk")
      .Add(progress.only_in_memory);
  out.Family("kjudge_measurements", "Stored measurements, failures included")
      .Add(ledger.Read().index.measurement_count());
}

void ReadWork(Daemon& daemon, const Shares& shares, Readings& out) {
  out.Family("kjudge_queue_depth", "What is waiting or under way, by queue");
  for (size_t i = 0; i < kResourceNames.size(); ++i)
    out.Add(shares.claims(static_cast<Resource>(i)), {{"queue", kResourceNames[i]}});
  out.Add(daemon.demands().size(), {{"queue", "idle_tuning"}});
  out.Add(daemon.ledger().progress().waiting, {{"queue", "store"}});
  out.Family("kjudge_tuning_runs_total", "Tuning runs that timed something, clients' included")
      .Add(daemon.tuner().runs() + daemon.coordinator().runs());
  out.Family("kjudge_tensor_memory_bytes", "Reserved for runs, tuning and buffers")
      .Add(daemon.memory().reserved());
  out.Family("kjudge_tensor_memory_limit_bytes", "--max-memory").Add(daemon.memory().limit());
  out.Family("kjudge_worker_restarts_total", "Workers that were lost or stopped, by device");
  for (const auto& device : daemon.devices())
    out.Add(device->losses(), {{"device", device->name()}});
}

}  // namespace

std::vector<prometheus::MetricFamily> ReadDaemonGauges(Daemon& daemon, const Shares& shares,
                                                       const Keyring* keyring) {
  Readings out;
  out.Family("kjudge_build_info", "The daemon's version").Add(1, {{"version", KJUDGE_VERSION}});
  ReadStore(daemon.ledger(), out);
  ReadWork(daemon, shares, out);
  if (keyring != nullptr) {
    out.Family("kjudge_certificate_expiry_timestamp_seconds", "When its own certificate expires")
        .Add(keyring->current()->expires_unix_seconds);
  }
  return out.Take();
}

}  // namespace kjudge
