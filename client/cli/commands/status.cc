#include <chrono>

#include "client/cli/commands.h"
#include "client/cli/table.h"
#include "client/transport/connection.h"
#include "kernels/base/checked_math.h"
#include "kernels/base/text.h"

namespace kjudge {
namespace {

void ShowStatus(const Output& out, const std::string& address,
                const v1::GetStatusResponse& status) {
  out.Emit({{"status", status.store_error().empty() ? "serving" : "degraded"},
            {"server", address},
            {"version", status.version()},
            {"host", status.host()},
            {"pid", status.pid()},
            {"uptime_seconds", status.uptime_seconds()},
            {"measurements", status.measurements()},
            {"queued", status.queued()},
            {"tuning_runs", status.tuning_runs()},
            {"reserved_bytes", status.reserved_bytes()},
            {"max_memory_bytes", status.max_memory_bytes()},
            {"store", status.store()},
            {"store_revision", status.store_revision()},
            {"unstored", status.unstored()},
            {"only_in_memory", status.only_in_memory()},
            {"store_error", TextOrNull(status.store_error())}});
  out.text() << "kjudged " << status.version() << " is serving at " << address << "\n";
  Table table({"", ""});
  table.Add({"process", absl::StrCat(status.pid(), " on ", status.host(), ", up ",
                                     FormatAge(status.uptime_seconds()))});
  table.Add({"measurements", absl::StrCat(status.measurements())});
  table.Add({"tuning", absl::StrCat(status.tuning_runs(), " runs since it started, ",
                                    status.queued(), " problems queued")});
  table.Add({"tensor memory", absl::StrCat(FormatBytes(status.reserved_bytes()), " of ",
                                           FormatBytes(status.max_memory_bytes()))});
  table.Add({"store", absl::StrCat(status.store(), ", at revision ", status.store_revision())});
  if (const int64_t saved = status.unstored() - status.only_in_memory(); saved > 0)
    table.Add({"not stored yet", absl::StrCat(saved, " records, in the journal")});
  if (status.only_in_memory() > 0)
    table.Add({"on no disk", absl::StrCat(status.only_in_memory(), " records, held in memory")});
  if (!status.store_error().empty()) table.Add({"store error", status.store_error()});
  table.Print(out.text(), "  ");
}

}  // namespace

Action StatusCommand(Flags& flags) {
  flags.Describe("Show the daemon's health", "--wait 10");
  const auto* wait = flags.Seconds("--wait", "Wait this long for a daemon that is starting");
  return [wait](const Invocation& call) -> absl::Status {
    Connection& connection = call.client.connection();
    const double seconds = wait->value_or(0);
    if (!(seconds >= 0)) return Invalid("--wait must be 0 or more seconds, got ", seconds);
    Connection::Patience patience = connection.patience();
    patience.wait_for_start = false;
    if (seconds > 0) patience = {std::chrono::milliseconds(SaturatingRound(seconds * 1000)), true};
    v1::GetStatusResponse status;
    const absl::Status answered =
        connection.Call(&Connection::Stub::GetStatus, v1::GetStatusRequest(), &status, patience);
    if (IsDaemonStarting(answered)) {
      call.out.Emit({{"status", "starting"}});
      call.out.text() << "kjudged is starting\n";
    }
    KJ_RETURN_IF_ERROR(answered);
    ShowStatus(call.out, connection.address().ToString(), status);
    return absl::OkStatus();
  };
}

}  // namespace kjudge
