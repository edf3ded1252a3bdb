#pragma once

#include <chrono>
#include <memory>
#include <mutex>

#include "server/daemon/daemon_options.h"
#include "server/exchange/archive.h"
#include "server/exchange/upload.h"
#include "server/records/invalidation_hub.h"
#include "server/records/neighbour_news.h"
#include "server/running/runner.h"
#include "server/sharing/coordinator.h"
#include "server/tuning/tuner.h"

namespace kjudge {

// The daemon's parts, wired together. It knows nothing of gRPC.
class Daemon {
 public:
  explicit Daemon(DaemonOptions options);
  ~Daemon();

  // Reads the store and starts the devices, which may take long. Until it has succeeded, only
  // `options` may be called.
  absl::Status Start();

  // Ends what would otherwise go on for ever: watches, leases and tuning. Runs may still finish.
  void Drain();
  // Fails the rest.
  void StopDevices();

  // These wait for the store.
  absl::StatusOr<std::vector<ImportSummary>> Import(Upload upload, Archive::Stop stop);
  struct Forgotten {
    int64_t measurements = 0;
    int64_t quarantines = 0;
  };
  absl::StatusOr<Forgotten> ForgetHost(const std::string& host);

  // Brings the index up to date with this daemon's counts of picks, if the store can take them.
  void FlushUsage();

  const DaemonOptions& options() const { return options_; }
  // Tells this run of the daemon from others, in revisions.
  uint64_t instance() const { return instance_; }
  std::chrono::steady_clock::time_point started() const { return started_; }

  // Safe to show: it has no password.
  const std::string& store_name() const { return store_name_; }

  Ledger& ledger() { return *ledger_; }
  Archive& archive() { return *archive_; }
  const Devices& devices() const { return devices_; }
  const Dispatcher& dispatcher() const { return *dispatcher_; }
  DemandTracker& demand() { return *demand_; }
  const Runner& runner() const { return *runner_; }
  Tuner& tuner() { return *tuner_; }
  Coordinator& coordinator() { return *coordinator_; }
  InvalidationHub& invalidations() { return invalidations_; }
  MemoryBudget& memory() { return memory_; }
  const DemandQueue& demands() const { return demands_; }

 private:
  absl::Status OpenLedger();
  void OnIndexUpdate(const IndexUpdate& update);
  // Makes its devices' catalogues the newest of their classes again, after others were stored.
  void PublishCatalogues();

  DaemonOptions options_;
  std::string store_name_;
  uint64_t instance_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  MemoryBudget memory_;
  DemandQueue demands_;
  InvalidationHub invalidations_;
  NeighbourNews neighbour_news_{invalidations_};
  LayoutKeyProvider structure_keys_;
  std::mutex devices_mutex_;  // For the ledger's thread, which starts before the devices and
                              // outlives them.
  Devices devices_;
  std::unique_ptr<Ledger> ledger_;
  std::unique_ptr<Archive> archive_;
  std::unique_ptr<UsageMeter> meter_;  // Null when telemetry is off.
  std::unique_ptr<Dispatcher> dispatcher_;
  std::unique_ptr<DemandTracker> demand_;
  std::unique_ptr<Runner> runner_;
  std::unique_ptr<Tuner> tuner_;
  std::unique_ptr<Coordinator> coordinator_;
};

}  // namespace kjudge
