#include "client/cli/flags.h"

#include <grpc/support/log.h>

#include <CLI/CLI.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "client/cli/output.h"
#include "kernels/base/files.h"
#include "kernels/base/host.h"
#include "kernels/core/spelling.h"
#include "kernels/core/workload.h"
#include "proto/grpc_lifetime.h"

namespace kjudge {
namespace {

template <typename T>
CLI::Option* Bind(CLI::App& app, const std::string& flag, const std::string& type, T& value,
                  const std::string& meaning) {
  return app.add_option(flag, value, meaning)->type_name(type);
}

}  // namespace

absl::StatusOr<Client> SharedFlags::Connect() const {
  if (epoch && job.empty() && lock_file.empty()) return Invalid("--epoch needs --job or --lock");
  // gRPC would log each failed handshake, ahead of the error that explains it.
  if (Environment("GRPC_VERBOSITY").empty()) gpr_set_log_function([](gpr_log_func_args*) {});
  KeepGrpcUntilExit();
  ClientOptions options = connection;
  options.wait_for_daemon = false;
  // Set even when empty: with KJUDGE_JOB, a question typed in a job's shell would store a pick.
  options.job = job;
  options.lock_file = lock_file;
  options.on_unreachable = OnUnreachable::kStrict;
  KJ_ASSIGN_OR_RETURN(Client client, Client::Connect(options));
  client.SetEpoch(epoch.value_or(0));
  return client;
}

absl::StatusOr<Constraints> SharedFlags::ToConstraints() const {
  if (threads.value_or(1) < 1) return Invalid("--threads must be 1 or more");
  Constraints constraints{.requirements = {.max_error = max_error,
                                           .deterministic = deterministic,
                                           .threads = threads.value_or(0)}};
  for (const std::string& device : on)
    constraints.placements.push_back({.device = absl::AsciiStrToLower(device)});
  if (!device_class.empty()) constraints.placements.push_back({.device_class = device_class});
  return WithDefaults(std::move(constraints));
}

absl::StatusOr<std::vector<CheckedProblem>> SharedFlags::ToProblems() const {
  std::vector<CheckedProblem> problems;
  if (workload.empty()) {
    KJ_ASSIGN_OR_RETURN(CheckedProblem problem, ParseProblem(absl::StrJoin(words, " ")));
    problems.push_back(std::move(problem));
    return problems;
  }
  const std::string path = PathOrStandardInput(workload);
  KJ_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kWorkloadFile));
  Workload parsed = ParseWorkload(text, path);
  KJ_RETURN_IF_ERROR(JoinErrors(parsed.errors));
  if (parsed.rows.empty()) return Invalid(path, " has no problems in it");
  for (WorkloadRow& row : parsed.rows) problems.push_back(std::move(row.problem));
  return problems;
}

void Flags::Describe(const std::string& summary, const std::string& example) {
  app_.description(summary)->footer("Example:\n  kjudge " + app_.get_name() + " " + example);
  AddConnection();
  AddJson();
}

void Flags::Words(Count count, const std::string& name, const std::string& meaning) {
  CLI::Option* words = Bind(app_, name, "", shared_.words, meaning)->required(count != kAtMostOne);
  // With extra arguments allowed, CLI11 would split a name such as "[64,64]" at its commas.
  words->allow_extra_args(false);
  if (count == kOneOrMore) {
    constexpr int kMoreThanAnyLineHas = 1 << 24;
    words->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)->expected(kMoreThanAnyLineHas, -1);
  } else {
    words->expected(1);
  }
}

void Flags::Actions(const std::string& name, const std::vector<std::string>& actions,
                    const std::string& meaning) {
  Words(kOneOrMore, name, meaning);
  for (const std::string& action : actions) app_.add_subcommand(action)->group("")->disabled();
}

void Flags::AddConnection() {
  ClientOptions& to = shared_.connection;
  Bind(app_, "--server", "ADDR", to.server,
       "unix:PATH or HOST:PORT, or several with commas to fail over (default: KJUDGE_SERVER, else "
       "where kjudged listens)");
  Bind(app_, "--tls-ca", "FILE", to.tls_ca, "The daemon's authority (default: KJUDGE_TLS_CA)");
  Bind(app_, "--tls-cert", "FILE", to.tls_cert, "Your certificate (default: KJUDGE_TLS_CERT)");
  Bind(app_, "--tls-key", "FILE", to.tls_key, "Its key (default: KJUDGE_TLS_KEY)");
  Bind(app_, "--token-file", "FILE", to.token_file, "Your token (default: KJUDGE_TOKEN_FILE)");
}

void Flags::AddJson() { app_.add_flag("--json", shared_.json, "Print one JSON object a line"); }

void Flags::AddProblems() {
  CLI::Option* words = Bind(app_, "PROBLEM", "", shared_.words,
                            "An op, its operands as DTYPE:SHAPE, and attributes as NAME=VALUE");
  Bind(app_, "-f,--file", "WORKLOAD", shared_.workload,
       "A file with a problem a line, or - for standard input")
      ->excludes(words);
  AddConstraints();
  AddJob();
}

void Flags::AddConstraints() {
  Bind(app_, "--on", "DEVICE", shared_.on,
       "A device (cpu, cuda:0) or backend to consider; repeatable")
      ->allow_extra_args(false);
  Bind(app_, "--threads", "N", shared_.threads,
       "The CPU thread budget (default: OMP_NUM_THREADS, else the usable CPUs)");
  app_.add_flag("--deterministic", shared_.deterministic,
                "Only kernels that give the same bits on every run");
  Bind(app_, "--max-error", "REL", shared_.max_error,
       "The largest error, relative to the largest output");
}

void Flags::AddDeviceClass() {
  Bind(app_, "--device-class", "NAME", shared_.device_class,
       "Hardware elsewhere: any unique part of a stored class's name");
}

void Flags::AddJob() {
  Bind(app_, "--job", "NAME", shared_.job, "Share picks with every rank of this job")
      ->check([](const std::string& name) { return name.empty() ? "the name is empty" : ""; });
  Bind(app_, "--epoch", "N", shared_.epoch, "The epoch of the job or lock file (default 0)")
      ->check(CLI::NonNegativeNumber.description(""));
}

void Flags::AddLock() {
  Bind(app_, "--lock", "FILE", shared_.lock_file,
       "Take the pick from a lock file, not from the daemon")
      ->check(CLI::ExistingPath.description(""))
      ->excludes("--job");
}

const bool* Flags::Switch(const std::string& flag, const std::string& meaning) {
  auto& value = NewValue<bool>();
  app_.add_flag(flag, value, meaning);
  return &value;
}

const std::string* Flags::Text(const std::string& flag, const std::string& type,
                               const std::string& meaning) {
  auto& value = NewValue<std::string>();
  Bind(app_, flag, type, value, meaning);
  return &value;
}

const std::optional<double>* Flags::Seconds(const std::string& flag, const std::string& meaning) {
  auto& value = NewValue<std::optional<double>>();
  Bind(app_, flag, "SECONDS", value, meaning);
  return &value;
}

const std::string* Flags::Choice(const std::string& flag, const std::string& type,
                                 const std::vector<std::string>& choices,
                                 const std::string& meaning) {
  const std::string* value = Text(flag, type, meaning);
  app_.get_option(flag)->transform(CLI::IsMember(choices, CLI::ignore_case).description(""));
  return value;
}

const std::string* Flags::OptionalOutput(const std::string& meaning) {
  return Text("-o,--output", "FILE", meaning + " (default: standard output)");
}

const std::string* Flags::RequiredOutput(const std::string& meaning) {
  const std::string* path = Text("-o,--output", "FILE", meaning);
  app_.get_option("--output")->required();
  return path;
}

const std::string* Flags::ClassFilter() {
  return Text("--device-class", "NAME", "Only this class: any unique part of its name");
}

}  // namespace kjudge
