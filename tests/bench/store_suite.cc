#include <array>

#include "kernels/base/text.h"
#include "tests/bench/suite.h"
#include "tests/bench/synthetic_store.h"
#include "tests/support/daemon_process.h"

namespace kjudge {
namespace {

struct LoadedStore {
  int64_t measurements;
  DaemonProcess daemon;
  std::vector<double> start_ns;
  std::vector<double> resident_bytes;
};

absl::Status LoadOnce(LoadedStore& store) {
  absl::Status started;
  store.start_ns.push_back(TimeNs([&] { started = store.daemon.Start({"--devices", "none"}); }));
  KJ_RETURN_IF_ERROR(started);
  store.resident_bytes.push_back(store.daemon.ResidentBytes());
  store.daemon.Stop();
  return absl::OkStatus();
}

}  // namespace

absl::Status StoreSuite(const BenchOptions& /*options*/, const EmitRow& emit) {
  std::array<LoadedStore, 3> stores{{{0}, {100'000}, {1'000'000}}};
  for (const LoadedStore& store : stores) {
    KJ_RETURN_IF_ERROR(
        FillSyntheticStore(store.daemon.store_path(), store.measurements / kSyntheticKernels));
  }
  for (int round = 0; round < 3; ++round) {
    for (LoadedStore& store : stores) KJ_RETURN_IF_ERROR(LoadOnce(store));
  }
  // An empty daemon's time and memory are not the store's.
  const auto load_ns = [&](const LoadedStore& store) {
    return Median(store.start_ns) - Median(stores[0].start_ns);
  };
  for (const LoadedStore& store : std::span(stores).subspan(1)) {
    const auto count = static_cast<double>(store.measurements);
    const double resident = Median(store.resident_bytes);
    emit({.name = absl::StrCat("load_", store.measurements),
          .ours_ns = load_ns(store),
          .baseline = "linear from 100000",
          .baseline_ns = load_ns(stores[1]) * count / static_cast<double>(stores[1].measurements),
          .figures = {
              {"measurements", count},
              {"resident_bytes", resident},
              {"bytes_per_measurement", (resident - Median(stores[0].resident_bytes)) / count},
              {"disk_bytes_per_measurement",
               static_cast<double>(std::filesystem::file_size(store.daemon.store_path())) /
                   count}}});
  }
  return absl::OkStatus();
}

}  // namespace kjudge
