#include "server/daemon/daemon.h"

#include "judge_store/postgres/postgres_store.h"
#include "judge_store/postgres/url.h"
#include "judge_store/sqlite/sqlite_store.h"
#include "kernels/base/hash.h"
#include "kernels/base/host.h"
#include "server/base/log.h"
#include "server/records/followed_shapes.h"
#include "server/records/operator_rules.h"

namespace kjudge {
namespace {

void LogStoreHealth(const absl::Status& health) {
  health.ok() ? LogInfo("the store works again") : LogError(std::string(health.message()));
}

}  // namespace

Daemon::Daemon(DaemonOptions options)
    : options_(std::move(options)), instance_(RandomId()), memory_(options_.max_memory_bytes) {}

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Start(DaemonOptions options) {
  std::unique_ptr<Daemon> owner(new Daemon(std::move(options)));
  Daemon& daemon = *owner;
  const DaemonOptions& chosen = daemon.options_;
  std::unique_ptr<Store> store;
  if (chosen.store.empty()) {
    daemon.store_name_ = chosen.data_directory + "/" + kStoreFileName;
    KJ_ASSIGN_OR_RETURN(store, OpenSqliteStore(daemon.store_name_));
  } else {
    KJ_ASSIGN_OR_RETURN(daemon.store_name_, DescribePostgresUrl(chosen.store));
    KJ_ASSIGN_OR_RETURN(store, OpenPostgresStore(chosen.store));
  }
  KJ_ASSIGN_OR_RETURN(
      daemon.ledger_,
      Ledger::Open(
          std::move(store),
          {.max_measurements = chosen.max_measurements,
           .make_follower = [] { return std::make_unique<FollowedShapes>(); },
           .on_update = [&daemon](const IndexUpdate& update) { daemon.OnIndexUpdate(update); },
           .on_new_health = LogStoreHealth}));
  daemon.archive_ = std::make_unique<Archive>(*daemon.ledger_, chosen.data_directory);

  const std::string host = HostName();
  KJ_ASSIGN_OR_RETURN(
      Devices devices,
      Devices::Start(chosen.devices, {chosen.worker_program, host, chosen.kernel_timeout},
                     *daemon.ledger_));
  {
    const std::lock_guard lock(daemon.devices_mutex_);
    daemon.devices_ = std::move(devices);
    for (const auto& device : daemon.devices_) device->AdoptStoredRates();
  }
  if (chosen.telemetry != Telemetry::kOff) {
    const std::string counter =
        absl::StrCat(host, " ", FormatRevision(StableHash(chosen.data_directory)));
    daemon.meter_ = std::make_unique<UsageMeter>(*daemon.ledger_, counter, host);
  }
  daemon.dispatcher_ = std::make_unique<Dispatcher>(Dispatcher::Parts{
      *daemon.ledger_, daemon.devices_, daemon.structure_keys_, host, chosen.max_memory_bytes});
  daemon.demand_ = std::make_unique<DemandTracker>(DemandTracker::Parts{
      *daemon.dispatcher_, *daemon.ledger_, chosen.tune_while_idle ? &daemon.demands_ : nullptr,
      chosen.tune_idle_gpus, daemon.meter_.get()});
  daemon.runner_ = std::make_unique<Runner>(*daemon.dispatcher_, *daemon.demand_, daemon.memory_);
  daemon.tuner_ = std::make_unique<Tuner>(
      TuningParts{*daemon.dispatcher_, *daemon.ledger_, daemon.memory_, chosen.lease_timeout},
      *daemon.demand_);
  daemon.coordinator_ = std::make_unique<Coordinator>(
      Coordinator::Parts{*daemon.dispatcher_, *daemon.ledger_, *daemon.tuner_, chosen.lease_timeout,
                         chosen.job_time_to_live});
  daemon.demand_->QueueTuningOfImports();
  return owner;
}

// NOLINTNEXTLINE(bugprone-exception-escape): a JSON log replaces bad UTF-8, and so never throws.
Daemon::~Daemon() {
  StopDevices();
  FlushUsage();
  if (ledger_ == nullptr || ledger_->Write({}).ok()) return;
  if (const size_t unstored = ledger_->progress().unstored; unstored > 0)
    LogWarning(absl::StrCat(unstored, " records were never stored, and are lost"));
}

absl::StatusOr<ImportSummary> Daemon::Import(std::fstream& file, const ImportOrder& order,
                                             Archive::Stop stop) {
  absl::StatusOr<ImportSummary> summary = archive_->Import(file, order, stop);
  if (summary.ok() && summary->counts.imported > 0) demand_->QueueTuningOfImports();
  PublishCatalogues();
  return summary;
}

absl::StatusOr<Daemon::Forgotten> Daemon::ForgetHost(const std::string& host) {
  KJ_RETURN_IF_ERROR(ledger_->Write({}));  // To have what other daemons stored a moment ago.
  KJ_ASSIGN_OR_RETURN(std::vector<Change> changes, ForgetHostChanges(ledger_->Read().index, host));
  Forgotten forgotten;
  for (const Change& change : changes) {
    if (std::holds_alternative<KeyedMeasurement>(change.fact)) ++forgotten.measurements;
    if (std::holds_alternative<Quarantine>(change.fact)) ++forgotten.quarantines;
  }
  for (std::vector<Change>& part : InParts(std::move(changes)))
    KJ_RETURN_IF_ERROR(ledger_->Write(std::move(part)));
  return forgotten;
}

void Daemon::FlushUsage() {
  if (meter_ != nullptr) meter_->Flush().IgnoreError();
}

void Daemon::Drain() {
  invalidations_.Close();
  coordinator_->Stop();
  tuner_->Stop();
}

void Daemon::StopDevices() {
  // All workers first, since one device's queue may be waiting for another's turn to end.
  for (const auto& device : devices_) device->supervisor().Stop();
  for (const auto& device : devices_) device->Stop();
}

void Daemon::OnIndexUpdate(const IndexUpdate& update) {
  if (update.everything) {
    const std::lock_guard lock(devices_mutex_);
    for (const auto& device : devices_) device->AdoptStoredRates();
  }
  Invalidation invalidation{.generation = update.generation, .reset = update.everything};
  for (const std::string& problem : update.problems) invalidation.keys.push_back(WatchKey(problem));
  if (invalidation.reset || !invalidation.keys.empty()) invalidations_.Publish(invalidation);
  neighbour_news_.Note(update.generation, update.measured_ops);
  if (!update.reloaded) return;
  LogWarning("read the whole store afresh, since it does not continue from what was read before");
  PublishCatalogues();
}

void Daemon::PublishCatalogues() {
  const std::lock_guard lock(devices_mutex_);
  for (const auto& device : devices_) {
    device->queue().SubmitUrgent([own = device.get()] { own->PublishCatalogue(); }).IgnoreError();
  }
}

}  // namespace kjudge
