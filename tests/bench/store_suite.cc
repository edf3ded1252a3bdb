#include <array>
#include <filesystem>

#include "judge_store/postgres/postgres_store.h"
#include "judge_store/sqlite/copied_store.h"
#include "kernels/base/text.h"
#include "tests/bench/suite.h"
#include "tests/bench/synthetic_store.h"
#include "tests/support/daemon_process.h"
#include "tests/support/postgres_process.h"

namespace kjudge {
namespace {

enum class LoadSource : uint8_t { kSqlite, kPostgres, kLocalCopy };

struct LoadedStore {
  int64_t measurements;
  DaemonProcess daemon;
  std::string url;
  std::vector<double> start_ns;
  std::vector<double> resident_bytes;
  std::vector<double> peak_bytes;

  std::string FileFor(LoadSource source) const {
    if (source == LoadSource::kSqlite) return daemon.store_path();
    return absl::StrCat(daemon.data_directory(), "/", kCopyFileName);
  }
};

// An empty one, and two of which one is ten times the other.
using LoadedStores = std::array<LoadedStore, 3>;

absl::Status LoadOnce(LoadedStore& store, LoadSource source) {
  std::vector<std::string> flags = {"--devices", "none"};
  if (source != LoadSource::kSqlite) flags.insert(flags.end(), {"--store", store.url});
  if (source == LoadSource::kPostgres) std::filesystem::remove(store.FileFor(source));
  absl::Status started;
  store.start_ns.push_back(TimeNs([&] { started = store.daemon.Start(flags); }));
  KJ_RETURN_IF_ERROR(started);
  store.resident_bytes.push_back(store.daemon.ResidentBytes());
  store.peak_bytes.push_back(store.daemon.PeakResidentBytes());
  store.daemon.Stop();
  return absl::OkStatus();
}

absl::Status MeasureLoads(LoadedStores& stores, LoadSource source, const std::string& name,
                          const EmitRow& emit) {
  for (LoadedStore& store : stores) store.start_ns = store.resident_bytes = store.peak_bytes = {};
  for (int round = 0; round < 3; ++round) {
    for (LoadedStore& store : stores) KJ_RETURN_IF_ERROR(LoadOnce(store, source));
  }
  // An empty daemon's time and memory are not the store's.
  const auto own = [&](const LoadedStore& store, std::vector<double> LoadedStore::* figure) {
    return Median(store.*figure) - Median(stores[0].*figure);
  };
  for (const LoadedStore& store : std::span(stores).subspan(1)) {
    const auto count = static_cast<double>(store.measurements);
    const auto growth = [&](auto figure) { return own(store, figure) / own(stores[1], figure); };
    const auto disk_bytes = static_cast<double>(std::filesystem::file_size(store.FileFor(source)));
    emit({.name = absl::StrCat(name, "_", store.measurements),
          .ours_ns = own(store, &LoadedStore::start_ns),
          .baseline = absl::StrCat("linear from ", stores[1].measurements),
          .baseline_ns = own(stores[1], &LoadedStore::start_ns) * count /
                         static_cast<double>(stores[1].measurements),
          .figures = {{"measurements", count},
                      {"time_growth", growth(&LoadedStore::start_ns)},
                      {"peak_memory_growth", growth(&LoadedStore::peak_bytes)},
                      {"resident_bytes", Median(store.resident_bytes)},
                      {"bytes_per_measurement", own(store, &LoadedStore::resident_bytes) / count},
                      {"disk_bytes_per_measurement", disk_bytes / count}}});
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status StoreSuite(const BenchOptions& options, const EmitRow& emit) {
  LoadedStores stores{{{0}, {options.measurements / 10}, {options.measurements}}};
  for (const LoadedStore& store : stores) {
    KJ_RETURN_IF_ERROR(
        FillSyntheticStore(store.daemon.store_path(), store.measurements / kSyntheticKernels));
  }
  KJ_RETURN_IF_ERROR(MeasureLoads(stores, LoadSource::kSqlite, "load", emit));

  PostgresProcess server;
  KJ_RETURN_IF_ERROR(server.Start());
  for (LoadedStore& store : stores) {
    const std::string database = absl::StrCat("of_", store.measurements);
    KJ_RETURN_IF_ERROR(server.Execute("CREATE DATABASE " + database));
    store.url = server.url(database);
    KJ_ASSIGN_OR_RETURN(const std::unique_ptr<Store> shared, OpenPostgresStore(store.url));
    KJ_RETURN_IF_ERROR(FillSyntheticStore(*shared, store.measurements / kSyntheticKernels));
    KJ_RETURN_IF_ERROR(server.Execute("VACUUM ANALYZE", database));
  }
  KJ_RETURN_IF_ERROR(server.Execute("CHECKPOINT"));
  KJ_RETURN_IF_ERROR(MeasureLoads(stores, LoadSource::kPostgres, "load_postgres", emit));
  return MeasureLoads(stores, LoadSource::kLocalCopy, "load_copy", emit);
}

}  // namespace kjudge
