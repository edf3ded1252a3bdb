#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "proto/transport/address.h"

namespace kjudge {

struct NamedFile {
  std::string path;
  std::string named_by;  // For errors: the flag, or the place in the config file.
};

struct TlsFiles {
  NamedFile certificate;
  NamedFile key;
  NamedFile client_authority;  // Optional.
  NamedFile clients;
};

enum class Telemetry : uint8_t { kOff, kCoarse, kDetailed };

struct DaemonOptions {
  std::string data_directory;
  std::string why_data_is_elsewhere;  // Than in the home directory, if no flag said where.
  std::string store;  // A PostgreSQL URL, which may hold a password. Empty for SQLite.
  std::vector<Address> listen;
  std::optional<TlsFiles> tls;  // Without it, every address is local.
  std::optional<Address> metrics;
  std::optional<std::vector<std::string>> devices;  // All of the worker's, unless given.
  std::string worker_program;
  bool tune_while_idle = true;
  bool tune_idle_gpus = false;
  Telemetry telemetry = Telemetry::kDetailed;
  int64_t max_memory_bytes = 0;
  int64_t max_measurements = 5'000'000;
  std::chrono::milliseconds kernel_timeout{5000};
  std::chrono::milliseconds stall_timeout{30'000};
  std::chrono::milliseconds lease_timeout{20'000};
  std::chrono::seconds job_time_to_live{std::chrono::days(30)};
  bool on_demand = false;
  std::optional<std::chrono::milliseconds> idle_exit;
};

// The options, or the exit status after printing help or an error. It sets the log's format.
std::variant<DaemonOptions, int> ParseDaemonOptions(int argc, char** argv);

}  // namespace kjudge
