#include <algorithm>
#include <iostream>

#include "client/cli/commands.h"
#include "client/cli/long_call.h"
#include "client/cli/table.h"
#include "kernels/base/text.h"
#include "kjudge/v1/usage.grpc.pb.h"
#include "proto/convert.h"

namespace kjudge {
namespace {

v1::UsageRequest UsageRequestFor(const std::string& device_class) {
  v1::UsageRequest request;
  request.set_device_class(Printable(device_class));
  return request;
}

absl::Status EmitMisses(const Output& out, const v1::ListMissesResponse& misses) {
  for (const v1::ListMissesResponse::Miss& miss : misses.misses()) {
    KJ_ASSIGN_OR_RETURN(const ImplId id, FromProto(miss.impl_id()));
    out.Emit({{"structure_key", miss.structure_key()},
              {"device_class", TextOrNull(miss.device_class())},
              {"count", miss.count()},
              {"total_ns", miss.total_ns()},
              {"problems", miss.problems()},
              {"problem", miss.problem()},
              {"name", TextOrNull(miss.name())},
              {"impl_id", miss.has_impl_id() ? ImplIdJson(id) : Json(nullptr)}});
  }
  return absl::OkStatus();
}

void PrintMisses(const v1::ListMissesResponse& misses, bool all) {
  const int shown = all ? misses.misses_size() : std::min(misses.misses_size(), 20);
  Table table(
      {">time", ">picks", ">problems", "costliest", "generic kernel", "class", "structure"});
  for (int i = 0; i < shown; ++i) {
    const v1::ListMissesResponse::Miss& miss = misses.misses(i);
    table.Add({TimeOrDash(miss.total_ns()), absl::StrCat(miss.count()),
               absl::StrCat(miss.problems()), miss.problem(),
               miss.name().empty() ? "(none)" : miss.name(), miss.device_class(),
               miss.structure_key()});
  }
  if (shown == 0) {
    std::cout << "no misses: no generic kernel has been picked\n";
  } else {
    table.Print(std::cout);
  }
  if (shown < misses.misses_size())
    std::cout << "and " << misses.misses_size() - shown << " more; --all shows them\n";
}

template <typename Method>
Action WriteUsageFile(Flags& flags, Method method, const std::string* path) {
  const std::string* device_class = flags.ClassFilter();
  return [=](const Invocation& call) -> absl::Status {
    KJ_RETURN_IF_ERROR(
        LongCall<v1::Usage>(call.client).Download(method, UsageRequestFor(*device_class), *path));
    if (!path->empty()) call.out.Done("wrote", *path);
    return absl::OkStatus();
  };
}

}  // namespace

Action MissesCommand(Flags& flags) {
  flags.Describe("Rank the structures that most need a specialised kernel", "--all");
  const bool* all = flags.Switch("--all", "Show more than the first 20");
  const std::string* device_class = flags.ClassFilter();
  return [=](const Invocation& call) -> absl::Status {
    v1::ListMissesResponse misses;
    KJ_RETURN_IF_ERROR(
        LongCall<v1::Usage>(call.client)
            .Ask(&v1::Usage::Stub::ListMisses, UsageRequestFor(*device_class), misses));
    if (misses.telemetry_off())
      std::cerr << "kjudge: this daemon counts no picks, since it has --telemetry off\n";
    if (call.out.json()) return EmitMisses(call.out, misses);
    PrintMisses(misses, *all);
    return absl::OkStatus();
  };
}

Action TelemetryCommand(Flags& flags) {
  flags.Describe("Write dispatch and miss records as Fuel's JSON Lines", "-o picks.jsonl");
  return WriteUsageFile(flags, &v1::Usage::Stub::GetTelemetry, flags.OptionalOutput());
}

Action ReportCommand(Flags& flags) {
  flags.Describe("Write an HTML page of winners, hosts, failures and misses", "-o report.html");
  return WriteUsageFile(flags, &v1::Usage::Stub::GetReport,
                        flags.RequiredOutput("The page to write"));
}

}  // namespace kjudge
