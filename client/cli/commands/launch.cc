#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>

#include "client/cli/commands.h"
#include "client/cli/job_summary.h"
#include "client/cli/launch/child.h"
#include "client/cli/launch/environment.h"
#include "client/cli/launch/settings_file.h"
#include "client/transport/job_reader.h"
#include "kernels/base/host.h"
#include "kernels/base/terminal.h"
#include "kernels/base/text.h"

namespace kjudge {
namespace {

// Finds or starts it. The command runs without one too, as it would have without kjudge.
absl::Status MeetDaemon(const SharedFlags& flags) {
  const absl::StatusOr<Client> client = flags.Connect();
  if (absl::IsInvalidArgument(client.status())) return client.status();
  const absl::Status met = client.ok() ? client->connection().Greet() : client.status();
  if (!met.ok()) PrintWarning(absl::StrCat(met.message(), "; the command runs all the same"));
  return absl::OkStatus();
}

// It starts no daemon, and hardly waits for one.
absl::StatusOr<v1::Job> ReadEndedJob(const SharedFlags& flags, const std::string& name) {
  KJ_ASSIGN_OR_RETURN(const Client client, flags.Connect());
  v1::EchoResponse reply;
  const Connection::Patience little{std::chrono::seconds(2), /*wait_for_daemon=*/false};
  KJ_RETURN_IF_ERROR(
      client.connection().Call(&Connection::Stub::Echo, v1::EchoRequest(), &reply, little));
  return ReadJob(client.connection(), name);
}

// On standard error, since the output is the command's.
void SumUpLaunch(const SharedFlags& flags, const Output& out, const std::string& name) {
  constexpr int kMostRefusals = 5;
  const bool is_later_task = Environment("SLURM_PROCID") > "0" && name.starts_with("slurm-");
  if (is_later_task) return;
  const absl::StatusOr<v1::Job> job = ReadEndedJob(flags, name);
  if (absl::IsNotFound(job.status()))
    PrintWarning("nothing was tuned through kjudge, unless another node's launch says so");
  if (!job.ok()) return;
  out.Emit({{"job", name}, {"summary", SummaryJson(job->summary())}});
  PrintWarning(absl::StrCat("job ", name));
  PrintSummary(job->summary(), kMostRefusals, std::cerr);
}

absl::StatusOr<int> RunLaunch(const SharedFlags& flags, const Output& out, const LaunchJob& job,
                              const std::string& settings, bool tunes_ahead) {
  KJ_RETURN_IF_ERROR(CheckName("the job's name", job.name));
  if (!settings.empty()) KJ_RETURN_IF_ERROR(CheckKernelSettings(settings));
  KJ_RETURN_IF_ERROR(ExportTuningLimits(tunes_ahead));
  ExportLaunch(job, flags.connection, settings);
  const bool needs_daemon = Environment("KJUDGE_LOCK").empty();
  if (needs_daemon) KJ_RETURN_IF_ERROR(MeetDaemon(flags));
  const absl::StatusOr<ChildEnding> ending = RunChild(flags.words);
  if (!ending.ok()) {
    PrintWarning(ending.status().message());
    return absl::IsNotFound(ending.status()) ? 127 : 126;  // As a shell's.
  }
  // Whoever read the command's errors may have gone, which must not change its status.
  std::signal(SIGPIPE, SIG_IGN);
  if (needs_daemon) SumUpLaunch(flags, out, job.name);
  // A shell leaves its loop or script only if Ctrl-C ends the program that it waits for.
  if (ending->was_interrupted && std::cout.flush()) std::raise(SIGINT);
  return ending->status;
}

}  // namespace

Action LaunchCommand(Flags& flags) {
  flags.Describe("Run a command, and take over the tuning in each Python process under it",
                 "-- torchrun --nproc-per-node 8 train.py");
  flags.Words(Flags::kOneOrMore, "COMMAND", "The command and its arguments, after --");
  flags.app().positionals_at_end();
  const std::string* name =
      flags.Text("--job", "NAME", "The job of all its ranks (default: KJUDGE_JOB, else a new one)");
  flags.app().get_option("--job")->check(
      [](const std::string& given) { return given.empty() ? "the name is empty" : ""; });
  const std::string* file =
      flags.Text("--settings", "FILE", "Settings for single kernels (default: KJUDGE_SETTINGS)");
  const bool* tunes_ahead =
      flags.Switch("--tune-only", "Tune each problem at length, for later launches");
  return WrappingAction{[name, file, tunes_ahead](const SharedFlags& shared, const Output& out) {
    return RunLaunch(shared, out, LaunchJob::Named(*name),
                     file->empty() ? Environment("KJUDGE_SETTINGS") : *file, *tunes_ahead);
  }};
}

}  // namespace kjudge
