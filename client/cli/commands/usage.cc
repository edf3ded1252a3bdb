#include "client/cli/commands.h"
#include "client/cli/long_call.h"
#include "kernels/base/text.h"
#include "kjudge/v1/usage.grpc.pb.h"

namespace kjudge {
namespace {

v1::UsageRequest UsageRequestOf(const Arguments& arguments) {
  v1::UsageRequest request;
  request.set_device_class(Printable(arguments.device_class));
  return request;
}

template <typename Method>
absl::Status WriteUsageFile(const Invocation& call, Method method) {
  const std::string& path = call.arguments.output;
  KJ_RETURN_IF_ERROR(LongCall<v1::Usage>(call.client.connection())
                         .Download(method, UsageRequestOf(call.arguments), path));
  if (!path.empty()) call.printer.Done("wrote", path, "");
  return absl::OkStatus();
}

}  // namespace

absl::Status TelemetryCommand(const Invocation& call) {
  return WriteUsageFile(call, &v1::Usage::Stub::GetTelemetry);
}

absl::Status ReportCommand(const Invocation& call) {
  return WriteUsageFile(call, &v1::Usage::Stub::GetReport);
}

absl::Status MissesCommand(const Invocation& call) {
  LongCall<v1::Usage> usage(call.client.connection());
  KJ_RETURN_IF_ERROR(usage.Begin());
  v1::ListMissesResponse misses;
  KJ_RETURN_IF_ERROR(usage.Outcome(
      usage.stub().ListMisses(usage.context(), UsageRequestOf(call.arguments), &misses)));
  if (misses.telemetry_off())
    std::cerr << "kjudge: this daemon counts no picks, since it has --telemetry off\n";
  return call.printer.Misses(misses, call.arguments.all);
}

}  // namespace kjudge
