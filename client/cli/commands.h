#pragma once

#include "client/cli/arguments.h"
#include "client/cli/printer.h"
#include "client/client.h"

namespace kjudge {

struct Invocation {
  const Arguments& arguments;
  const Client& client;
  Printer& printer;
};

// An error with an empty message has been reported already, and only sets the exit status.
absl::Status StatusCommand(const Invocation& call);
absl::Status DevicesCommand(const Invocation& call);
absl::Status KernelsCommand(const Invocation& call);
absl::Status SupportsCommand(const Invocation& call);
absl::Status PickCommand(const Invocation& call);
absl::Status ExplainCommand(const Invocation& call);
absl::Status TuneCommand(const Invocation& call);
absl::Status PlanCommand(const Invocation& call);
absl::Status RunCommand(const Invocation& call);
absl::Status PinCommand(const Invocation& call);
absl::Status BanCommand(const Invocation& call);
absl::Status JobCommand(const Invocation& call);
absl::Status ExportCommand(const Invocation& call);
absl::Status ImportCommand(const Invocation& call);
absl::Status BackupCommand(const Invocation& call);
absl::Status ForgetCommand(const Invocation& call);
absl::Status MissesCommand(const Invocation& call);
absl::Status TelemetryCommand(const Invocation& call);
absl::Status ReportCommand(const Invocation& call);

}  // namespace kjudge
