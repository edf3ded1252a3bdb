#include "server/daemon/daemon_options.h"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "deploy/completions/words.h"
#include "kernels/base/checked_math.h"
#include "kernels/base/host.h"
#include "kernels/base/text.h"
#include "server/base/log.h"
#include "server/daemon/config_file.h"
#include "server/daemon/data_directory.h"

namespace kjudge {
namespace {

// The flags that need more than CLI11's own conversion.
struct DaemonFlags {
  // The flag, or the place and key in the config file that gave its value.
  std::string SourceOf(const std::string& key) const {
    const auto found = places.find(key);
    return found == places.end() ? "--" + key : absl::StrCat(found->second, ": ", key);
  }

  std::map<std::string, std::string> places;  // By key; "listen" is followed by the address.
  std::string config;
  std::string log_format = "text";
  std::string metrics;
  TlsFiles tls;
  std::vector<std::string> listen;
  std::string devices;
  std::string telemetry = "detailed";
  std::string auto_tune = "idle";
  std::string max_memory;
  double kernel_timeout = 5;
  double stall_timeout = 30;
  double lease_timeout = 20;
  std::optional<double> idle_exit;
  int64_t job_time_to_live = DaemonOptions().job_time_to_live.count();
};

// Empty if there is none.
std::string UsersConfigFile() {
  std::string folder = Environment("XDG_CONFIG_HOME");
  if (folder.empty()) folder = Environment("HOME") + "/.config";
  const std::string path = folder + "/kjudge/kjudged.conf";
  return access(path.c_str(), F_OK) == 0 ? path : "";
}

absl::StatusOr<std::chrono::milliseconds> Timeout(const std::string& flag, double seconds) {
  if (seconds >= 0.1 && seconds <= 86'400)
    return std::chrono::milliseconds(SaturatingRound(seconds * 1000));
  return Invalid(flag, " must be from 0.1 to 86400 seconds, got ", seconds);
}

absl::StatusOr<std::optional<TlsFiles>> TlsFilesOf(const DaemonFlags& flags) {
  TlsFiles files = flags.tls;
  const std::map<std::string, NamedFile*> by_key = {{"tls-cert", &files.certificate},
                                                    {"tls-key", &files.key},
                                                    {"tls-client-ca", &files.client_authority},
                                                    {"clients", &files.clients}};
  std::string given;
  std::vector<std::string> missing;
  for (const auto& [key, file] : by_key) {
    file->named_by = flags.SourceOf(key);
    if (!file->path.empty()) given = file->named_by;
    if (file->path.empty() && file != &files.client_authority) missing.push_back("--" + key);
  }
  if (given.empty()) return std::nullopt;
  if (missing.empty()) return files;
  return Invalid(given, " also needs ", absl::StrJoin(missing, " and "),
                 "; `kjudge certs init` makes all of them");
}

absl::StatusOr<Address> ListenerAt(const std::string& text, const std::string& source,
                                   const DaemonOptions& options) {
  absl::StatusOr<Address> address = Address::Parse(text);
  KJ_RETURN_IF_ERROR(Located(address.status(), source));
  if (!address->path.empty() || address->IsLoopback() || options.tls) return address;
  return Invalid(source, ": refusing to listen on ", address->ToString(),
                 ": an address beyond loopback needs TLS and credentials, which `kjudge certs "
                 "init` makes; without them, use 127.0.0.1:PORT");
}

absl::Status CompleteListeners(const DaemonFlags& flags, DaemonOptions& options) {
  KJ_ASSIGN_OR_RETURN(options.tls, TlsFilesOf(flags));
  for (const std::string& text : flags.listen) {
    const auto place = flags.places.find("listen" + text);
    KJ_ASSIGN_OR_RETURN(
        options.listen.emplace_back(),
        ListenerAt(text, place == flags.places.end() ? "--listen" : place->second, options));
  }
  if (options.listen.empty()) {
    KJ_ASSIGN_OR_RETURN(options.listen.emplace_back(), DefaultAddress());
  }
  if (flags.metrics.empty()) return absl::OkStatus();
  KJ_ASSIGN_OR_RETURN(const Address metrics,
                      ListenerAt(flags.metrics, flags.SourceOf("metrics"), options));
  if (!metrics.path.empty()) return Invalid(flags.SourceOf("metrics"), " must be HOST:PORT");
  options.metrics = metrics;
  return absl::OkStatus();
}

absl::Status CompleteLifetime(const DaemonFlags& flags, DaemonOptions& options) {
  constexpr double kIdleSecondsOnDemand = 1800;
  if (const double seconds = flags.idle_exit.value_or(options.on_demand ? kIdleSecondsOnDemand : 0);
      seconds != 0) {
    KJ_ASSIGN_OR_RETURN(options.idle_exit, Timeout(flags.SourceOf("idle-exit"), seconds));
  }
  if (!options.on_demand) return absl::OkStatus();
  if (options.listen.size() > 1 || options.listen.front().path.empty())
    return Invalid("--on-demand listens on one unix:PATH");
  // A worker on a GPU would take memory from the job, whose own kernels need none.
  if (flags.devices.empty()) options.devices = std::vector<std::string>{"cpu"};
  return absl::OkStatus();
}

absl::Status Complete(const DaemonFlags& flags, DaemonOptions& options) {
  if (options.data_directory.empty()) {
    KJ_ASSIGN_OR_RETURN(const DataDirectory chosen, DefaultDataDirectory());
    options.data_directory = chosen.path;
    options.why_data_is_elsewhere = chosen.why_elsewhere;
  }
  KJ_RETURN_IF_ERROR(CompleteListeners(flags, options));
  KJ_RETURN_IF_ERROR(CompleteLifetime(flags, options));
  if (flags.devices == "none") {
    options.devices.emplace();
  } else if (!flags.devices.empty()) {
    options.devices.emplace(absl::StrSplit(flags.devices, ','));
  }
  if (options.worker_program.empty()) {
    std::error_code ignored;
    options.worker_program =
        std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path() / "kjudge-worker";
  }
  if (flags.telemetry != "detailed")
    options.telemetry = flags.telemetry == "coarse" ? Telemetry::kCoarse : Telemetry::kOff;
  options.tune_while_idle = flags.auto_tune != "off";
  options.tune_idle_gpus = flags.auto_tune == "all";
  options.max_memory_bytes = sysconf(_SC_PHYS_PAGES) / 2 * sysconf(_SC_PAGESIZE);
  if (!flags.max_memory.empty()) {
    const absl::StatusOr<int64_t> bytes = ParseBytes(flags.max_memory);
    KJ_RETURN_IF_ERROR(Located(bytes.status(), flags.SourceOf("max-memory")));
    options.max_memory_bytes = *bytes;
  }
  if (options.max_measurements < 1)
    return Invalid(flags.SourceOf("max-measurements"), " must be 1 or more");
  KJ_ASSIGN_OR_RETURN(options.kernel_timeout,
                      Timeout(flags.SourceOf("kernel-timeout"), flags.kernel_timeout));
  KJ_ASSIGN_OR_RETURN(options.stall_timeout,
                      Timeout(flags.SourceOf("stall-timeout"), flags.stall_timeout));
  KJ_ASSIGN_OR_RETURN(options.lease_timeout,
                      Timeout(flags.SourceOf("lease-timeout"), flags.lease_timeout));
  constexpr std::chrono::seconds kLongestLife = std::chrono::years(100);
  if (flags.job_time_to_live < 1)
    return Invalid(flags.SourceOf("job-ttl"), " must be 1 or more seconds");
  options.job_time_to_live = std::min(std::chrono::seconds(flags.job_time_to_live), kLongestLife);
  return absl::OkStatus();
}

// A path in the config file counts from the file's own directory.
std::string Anchored(const std::string& value, const CLI::Option& option,
                     const std::filesystem::path& directory) {
  const std::string type = option.get_type_name();
  if (type == "FILE" || type == "DIR" || type == "PATH") return directory / value;
  if (type != "ADDR" || !absl::StartsWith(value, "unix:") || value == "unix:") return value;
  return "unix:" + (directory / value.substr(value.find(':') + 1)).string();
}

// The options that a config file may set, by key.
std::map<std::string, CLI::Option*> KeysOf(CLI::App& app) {
  std::map<std::string, CLI::Option*> keys;
  for (CLI::Option* option : app.get_options()) keys[option->get_lnames().at(0)] = option;
  for (const char* key : {"help", "version", "config", "on-demand"}) keys.erase(key);
  return keys;
}

absl::Status Apply(const Setting& setting, CLI::Option& option, DaemonFlags& flags) {
  std::vector<std::string> values = setting.values;
  if (setting.key == "devices") values = {absl::StrJoin(values, ",")};
  const auto [first, is_first] = flags.places.emplace(setting.key, setting.place);
  if (setting.key != "listen" && (!is_first || values.size() > 1)) {
    return Invalid(setting.key, " takes one value",
                   is_first ? "" : ", and has one at " + first->second);
  }
  for (std::string& value : values) {
    value = Anchored(value, option, std::filesystem::path(flags.config).parent_path());
    if (setting.key == "listen") flags.places[setting.key + value] = setting.place;
  }
  try {
    option.add_result(values)->run_callback();
  } catch (const CLI::ParseError&) {
    const std::string type = option.get_type_name();  // As in "TEXT:{text,json}".
    const size_t choices = type.find('{');
    return Invalid(setting.key, " must be ",
                   choices == std::string::npos ? "a number" : "one of " + type.substr(choices));
  }
  return absl::OkStatus();
}

// Sets what no flag or variable has.
absl::Status ApplyConfigFile(CLI::App& app, DaemonFlags& flags) {
  if (flags.config.empty()) return absl::OkStatus();
  KJ_ASSIGN_OR_RETURN(const std::vector<Setting> settings, ReadConfigFile(flags.config));
  const std::map<std::string, CLI::Option*> keys = KeysOf(app);
  for (const Setting& setting : settings) {
    const auto key = keys.find(setting.key);
    if (key == keys.end()) {
      std::vector<std::string> known;
      known.reserve(keys.size());
      for (const auto& [name, option] : keys) known.push_back(name);
      return Invalid(setting.place, ": unknown key ", Quoted(setting.key),
                     Suggestion(setting.key, known), "; the keys are the flags of kjudged --help");
    }
    if (key->second->count() > 0 && !flags.places.contains(setting.key)) continue;
    KJ_RETURN_IF_ERROR(Located(Apply(setting, *key->second, flags), setting.place));
  }
  return absl::OkStatus();
}

// It names flags only: the word after a misspelt --store would be a password.
absl::Status CheckNothingIsLeft(CLI::App& app) {
  const std::vector<std::string> left = app.remaining();
  if (left.empty()) return absl::OkStatus();
  if (!absl::StartsWith(left[0], "-"))
    return Invalid("an argument belongs to no flag; see kjudged --help");
  std::vector<std::string> known;
  for (const CLI::Option* option : app.get_options()) known.push_back(option->get_name());
  const std::string flag = left[0].substr(0, left[0].find_first_of("= :"));
  return Invalid("unknown flag ", Quoted(flag), Suggestion(flag, known), "; see kjudged --help");
}

// For a store's address that was given to another flag, whose error quotes it.
std::string WithoutPasswords(absl::string_view message) {
  std::string kept;
  for (const absl::string_view word : absl::StrSplit(message, ' ')) {
    const size_t secret = std::min(word.find("://"), word.find("password="));
    absl::StrAppend(&kept, kept.empty() ? "" : " ", word.substr(0, secret));
    if (secret != absl::string_view::npos) return kept + "... (the rest may hold a password)";
  }
  return kept;
}

void AddAccessFlags(CLI::App& app, DaemonFlags& flags) {
  app.add_option("--tls-cert", flags.tls.certificate.path,
                 "The daemon's certificate. With it, each HOST:PORT has TLS and needs credentials")
      ->type_name("FILE");
  app.add_option("--tls-key", flags.tls.key.path, "The certificate's key")->type_name("FILE");
  app.add_option("--tls-client-ca", flags.tls.client_authority.path,
                 "The authority that signs clients' certificates (default: tokens only)")
      ->type_name("FILE");
  app.add_option("--clients", flags.tls.clients.path,
                 "Who may call, in which role. SIGHUP reads these four files again")
      ->type_name("FILE");
}

void AddOperatorFlags(CLI::App& app, DaemonFlags& flags) {
  app.add_option("--metrics", flags.metrics, "Serves Prometheus metrics there, at /metrics")
      ->type_name("HOST:PORT");
  app.add_option("--log-format", flags.log_format, "How log lines are written (default text)")
      ->check(CLI::IsMember({"text", "json"}));
  app.add_option("--config", flags.config,
                 "Lines of KEY = VALUE, whose keys are these flags' names. Flags win")
      ->type_name("FILE");
}

void AddLifetimeFlags(CLI::App& app, DaemonFlags& flags, DaemonOptions& options) {
  app.add_flag("--on-demand", options.on_demand,
               "Unless a daemon runs, starts one in the background, as clients do");
  app.add_option(
         "--idle-exit", flags.idle_exit,
         "Exits once it has been unused this long; 0 is never (default 0, and 1800 on demand)")
      ->type_name("SECONDS");
}

void AddWorkFlags(CLI::App& app, DaemonFlags& flags, DaemonOptions& options) {
  app.add_option("--data-dir", options.data_directory,
                 "Where the store is, on a local disk (default ~/.local/state/kjudge)")
      ->type_name("DIR");
  app.add_option("--store", options.store,
                 "A PostgreSQL database that daemons share (default: SQLite in --data-dir)")
      ->type_name("postgresql://...")
      ->envname("KJUDGE_STORE");
  app.add_option("--listen", flags.listen,
                 "unix:PATH, or HOST:PORT; repeatable (default: where kjudge looks)")
      ->type_name("ADDR");
  app.add_option("--devices", flags.devices,
                 "Devices to use, separated by commas, or none (default all)")
      ->type_name("LIST");
  app.add_option("--worker", options.worker_program,
                 "The worker program (default: kjudge-worker beside this one)")
      ->type_name("PATH");
  app.add_option("--auto-tune", flags.auto_tune,
                 "Tunes what was asked for while idle: idle on the CPU (default), all on GPUs too")
      ->check(CLI::IsMember({"idle", "all", "off"}));
  app.add_option("--telemetry", flags.telemetry,
                 "Counts picks: detailed (default) also lists their rivals, and coarse does not")
      ->check(CLI::IsMember({"detailed", "coarse", "off"}));
  app.add_option("--max-memory", flags.max_memory,
                 "Tensor memory for runs and tuning (default half of RAM)")
      ->type_name("SIZE");
  app.add_option("--max-measurements", options.max_measurements,
                 "The store's size cap (default 5000000)");
  app.add_option("--kernel-timeout", flags.kernel_timeout,
                 "What a kernel gets beyond its size's share before it counts as hung (default 5)")
      ->type_name("SECONDS");
  app.add_option("--stall-timeout", flags.stall_timeout,
                 "When a run whose tensors stopped moving is dropped (default 30)")
      ->type_name("SECONDS");
  app.add_option(
         "--lease-timeout", flags.lease_timeout,
         "How long a tuning client may show no progress before another takes over (default 20)")
      ->type_name("SECONDS");
  app.add_option("--job-ttl", flags.job_time_to_live,
                 "When a job that nobody uses is deleted (default 2592000, which is 30 days)")
      ->type_name("SECONDS");
}

}  // namespace

std::variant<DaemonOptions, int> ParseDaemonOptions(int argc, char** argv) {
  DaemonOptions options;
  DaemonFlags flags;
  CLI::App app(
      "Ranks, measures and runs kernels. It stays in the foreground and logs to standard error.",
      "kjudged");
  app.footer("Example:\n  kjudged --data-dir /var/tmp/kjudge --listen 127.0.0.1:7070");
  app.set_version_flag("--version", "kjudged " KJUDGE_VERSION);
  app.allow_extras();
  AddWorkFlags(app, flags, options);
  AddAccessFlags(app, flags);
  AddOperatorFlags(app, flags);
  AddLifetimeFlags(app, flags, options);
  if (completions::PrintIfAsked(app, argc, argv)) return 0;
  absl::Status status;
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    status = Invalid(error.what(), "; see kjudged --help");
  }
  if (status.ok()) status = CheckNothingIsLeft(app);
  if (options.on_demand && flags.config.empty()) flags.config = UsersConfigFile();
  if (status.ok()) status = ApplyConfigFile(app, flags);
  if (flags.log_format == "json") UseJsonLogs();
  if (status.ok()) status = Complete(flags, options);
  if (status.ok()) return options;
  LogFatal(WithoutPasswords(status.message()));
  return 2;
}

}  // namespace kjudge
