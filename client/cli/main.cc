#include <grpc/support/log.h>

#include <iostream>
#include <map>

#include "client/cli/certs_command.h"
#include "client/cli/commands.h"
#include "client/transport/connection.h"
#include "kernels/base/host.h"
#include "proto/grpc_lifetime.h"

namespace kjudge {
namespace {

absl::Status AskDaemon(const Arguments& arguments, Printer& printer) {
  const std::map<std::string, absl::Status (*)(const Invocation&)> commands = {
      {"status", StatusCommand},   {"devices", DevicesCommand},
      {"kernels", KernelsCommand}, {"supports", SupportsCommand},
      {"pick", PickCommand},       {"explain", ExplainCommand},
      {"tune", TuneCommand},       {"run", RunCommand},
      {"pin", PinCommand},         {"unpin", PinCommand},
      {"ban", BanCommand},         {"unban", BanCommand},
      {"job", JobCommand},         {"plan", PlanCommand},
      {"export", ExportCommand},   {"import", ImportCommand},
      {"backup", BackupCommand},   {"forget", ForgetCommand},
      {"misses", MissesCommand},   {"telemetry", TelemetryCommand},
      {"report", ReportCommand}};
  if (arguments.epoch && arguments.job.empty() && arguments.lock_file.empty())
    return Invalid("--epoch needs --job or --lock");
  // gRPC would log each failed handshake, ahead of the error that explains it.
  if (Environment("GRPC_VERBOSITY").empty()) gpr_set_log_function([](gpr_log_func_args*) {});
  KeepGrpcUntilExit();
  // KJUDGE_JOB is not read, or a question typed in a job's shell would store a pick.
  KJ_ASSIGN_OR_RETURN(const Client client,
                      Client::Connect({.server = arguments.server,
                                       .wait_for_daemon = false,
                                       .job = arguments.job,
                                       .lock_file = arguments.lock_file,
                                       .on_unreachable = OnUnreachable::kStrict,
                                       .tls_ca = arguments.tls_ca,
                                       .tls_cert = arguments.tls_cert,
                                       .tls_key = arguments.tls_key,
                                       .token_file = arguments.token_file}));
  client.SetEpoch(arguments.epoch.value_or(0));
  return commands.at(arguments.command)({arguments, client, printer});
}

absl::Status Execute(const Arguments& arguments) {
  const std::unique_ptr<Printer> printer = arguments.json ? MakeJsonPrinter() : MakeTextPrinter();
  KJ_RETURN_IF_ERROR(arguments.command == "certs" ? CertsCommand(arguments, *printer)
                                                  : AskDaemon(arguments, *printer));
  return std::cout.flush() ? absl::OkStatus()
                           : absl::InternalError("cannot write to standard output");
}

int ExitStatusOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return 0;
    case absl::StatusCode::kInvalidArgument:
      return 2;
    case absl::StatusCode::kUnavailable:
      return IsStoreAway(status) ? 1 : 3;
    default:
      return 1;
  }
}

}  // namespace
}  // namespace kjudge

int main(int argc, char** argv) {
  const std::variant<kjudge::Arguments, int> parsed = kjudge::ParseArguments(argc, argv);
  if (const int* exit_status = std::get_if<int>(&parsed)) return *exit_status;
  const absl::Status status = kjudge::Execute(std::get<kjudge::Arguments>(parsed));
  if (!status.message().empty()) std::cerr << "kjudge: " << status.message() << "\n";
  return kjudge::ExitStatusOf(status);
}
