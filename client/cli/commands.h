#pragma once

#include <array>
#include <functional>
#include <variant>

#include "client/cli/flags.h"
#include "client/cli/output.h"

namespace kjudge {

struct Invocation {
  const SharedFlags& flags;
  const Output& out;
  const Client& client;
};

// An error with an empty message has been reported already, and only sets the exit status.
using ClientAction = std::function<absl::Status(const Invocation&)>;
using OfflineAction = std::function<absl::Status(const SharedFlags&, const Output&)>;
// Runs another program, and returns its exit status.
struct WrappingAction {
  std::function<absl::StatusOr<int>(const SharedFlags&, const Output&)> run;
};
using Action = std::variant<ClientAction, OfflineAction, WrappingAction>;

// A function in commands/, which declares a command's flags and returns what it does.
using CommandDefinition = Action(Flags&);

CommandDefinition StatusCommand, DevicesCommand, KernelsCommand, OpsCommand, ProblemsCommand,
    RulesCommand, SupportsCommand, PickCommand, ExplainCommand, TuneCommand, PlanCommand,
    RunCommand, JobCommand, PinCommand, UnpinCommand, BanCommand, UnbanCommand, ExportCommand,
    ImportCommand, BackupCommand, ForgetCommand, MissesCommand, TelemetryCommand, ReportCommand,
    CertsCommand, LaunchCommand;

struct Subcommand {
  const char* name;
  CommandDefinition* define;
};

// In the order of --help.
inline constexpr auto kCommands = std::to_array<Subcommand>({
    {"launch", LaunchCommand},     {"status", StatusCommand}, {"devices", DevicesCommand},
    {"kernels", KernelsCommand},   {"ops", OpsCommand},       {"problems", ProblemsCommand},
    {"supports", SupportsCommand}, {"pick", PickCommand},     {"explain", ExplainCommand},
    {"tune", TuneCommand},         {"plan", PlanCommand},     {"run", RunCommand},
    {"job", JobCommand},           {"rules", RulesCommand},   {"pin", PinCommand},
    {"unpin", UnpinCommand},       {"ban", BanCommand},       {"unban", UnbanCommand},
    {"export", ExportCommand},     {"import", ImportCommand}, {"backup", BackupCommand},
    {"forget", ForgetCommand},     {"misses", MissesCommand}, {"telemetry", TelemetryCommand},
    {"report", ReportCommand},     {"certs", CertsCommand},
});

}  // namespace kjudge
