#include "server/daemon/daemon.h"

#include <algorithm>
#include "judge_store/postgres/postgres_store.h"
#include "judge_store/postgres/url.h"
#include "judge_store/sqlite/copied_store.h"
#include "judge_store/sqlite/sqlite_journal.h"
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

void LogCopyFailure(const absl::Status& why) {
  LogWarning(absl::StrCat("the local copy is out of date for now: ", why.message()));
}

}  // namespace

Daemon::Daemon(DaemonOptions options)
    : options_(std::move(options)), instance_(RandomId()), memory_(options_.max_memory_bytes) {}

absl::Status Daemon::OpenLedger() {
  Ledger::Options chosen{.max_measurements = options_.max_measurements,
                         .make_follower = [] { return std::make_unique<FollowedShapes>(); },
                         .on_update = [this](const IndexUpdate& update) { OnIndexUpdate(update); },
                         .on_new_health = LogStoreHealth};
  const std::string folder = options_.data_directory + "/";
  std::unique_ptr<Store> store;
  if (options_.store.empty()) {
    store_name_ = folder + kStoreFileName;
    KJ_ASSIGN_OR_RETURN(store, OpenSqliteStore(store_name_));
  } else {
    KJ_ASSIGN_OR_RETURN(store_name_, DescribePostgresUrl(options_.store));
    KJ_ASSIGN_OR_RETURN(store, OpenPostgresStore(options_.store));
    store = WithLocalCopy(std::move(store), {folder + kCopyFileName, store_name_, LogCopyFailure});
    chosen.journal = MakeSqliteJournal(folder + kJournalFileName);
    chosen.store_name = store_name_;
  }
  KJ_ASSIGN_OR_RETURN(ledger_, Ledger::Open(std::move(store), std::move(chosen)));
  if (const size_t others = ledger_->progress().for_other_stores; others > 0)
    LogWarning(absl::StrCat("the journal keeps ", others, " records for another store"));
  return absl::OkStatus();
}

absl::Status Daemon::Start() {
  KJ_RETURN_IF_ERROR(OpenLedger());
  archive_ = std::make_unique<Archive>(*ledger_, options_.data_directory);

  const std::string host = HostName();
  KJ_ASSIGN_OR_RETURN(
      Devices devices,
      Devices::Start(options_.devices, {options_.worker_program, host, options_.kernel_timeout},
                     *ledger_));
  {
    const std::lock_guard lock(devices_mutex_);
    devices_ = std::move(devices);
    for (const auto& device : devices_) device->AdoptStoredRates();
  }
  if (options_.telemetry != Telemetry::kOff) {
    const std::string counter =
        absl::StrCat(host, " ", FormatRevision(StableHash(options_.data_directory)));
    meter_ = std::make_unique<UsageMeter>(*ledger_, counter, host);
  }
  dispatcher_ = std::make_unique<Dispatcher>(
      Dispatcher::Parts{*ledger_, devices_, structure_keys_, host, options_.max_memory_bytes});
  demand_ = std::make_unique<DemandTracker>(
      DemandTracker::Parts{*dispatcher_, *ledger_, options_.tune_while_idle ? &demands_ : nullptr,
                           options_.tune_idle_gpus, meter_.get()});
  runner_ = std::make_unique<Runner>(*dispatcher_, *demand_, memory_);
  tuner_ = std::make_unique<Tuner>(
      TuningParts{*dispatcher_, *ledger_, memory_, options_.lease_timeout}, *demand_);
  coordinator_ = std::make_unique<Coordinator>(Coordinator::Parts{
      *dispatcher_, *ledger_, *tuner_, options_.lease_timeout, options_.job_time_to_live});
  demand_->QueueTuningOfImports();
  LogInfo(absl::StrCat("kjudged " KJUDGE_VERSION " has ", ledger_->Read().index.measurement_count(),
                       " measurements in ", store_name_));
  return absl::OkStatus();
}

// NOLINTNEXTLINE(bugprone-exception-escape): a JSON log replaces bad UTF-8, and so never throws.
Daemon::~Daemon() {
  StopDevices();
  if (meter_ != nullptr) meter_->Close().IgnoreError();
  if (coordinator_ != nullptr) coordinator_->meter().Close().IgnoreError();
  if (ledger_ == nullptr || ledger_->Write({}).ok()) return;
  const Ledger::Progress left = ledger_->progress();
  if (const size_t saved = left.unstored - left.only_in_memory; saved > 0)
    LogInfo(absl::StrCat(saved, " records wait in the journal for the next start"));
  if (left.only_in_memory > 0)
    LogWarning(absl::StrCat(left.only_in_memory, " records were never stored, and are lost"));
}

absl::StatusOr<std::vector<ImportSummary>> Daemon::Import(Upload upload, Archive::Stop stop) {
  KJ_ASSIGN_OR_RETURN(std::vector<ImportSummary> summaries,
                      ImportUpload(std::move(upload), *ledger_, stop));
  if (std::ranges::any_of(summaries, [](const auto& file) { return file.counts.imported > 0; }))
    demand_->QueueTuningOfImports();
  PublishCatalogues();
  return summaries;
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
  for (const auto& device : devices_) device->StopWorkers();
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
