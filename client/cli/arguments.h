#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kernels/core/graph_plan.h"

namespace kjudge {

// The command line, as typed.
struct Arguments {
  std::string command;
  std::vector<std::string> words;  // The positional ones.
  std::string server;
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
  std::string token_file;
  bool json = false;

  std::string workload;
  std::vector<std::string> on;
  std::string device_class;
  std::optional<int> threads;
  bool deterministic = false;
  std::optional<double> max_error;
  std::string job;
  std::optional<uint64_t> epoch;
  std::string lock_file;
  bool all = false;
  Fusion fusion = Fusion::kExact;

  std::optional<double> wait;
  std::optional<double> budget;
  bool force = false;
  std::string output;
  bool local = false;
  std::string kernel;

  std::string format;
  bool skip_bad = false;

  std::string role;
  bool token = false;
};

// The arguments, or the exit status after printing help or an error.
std::variant<Arguments, int> ParseArguments(int argc, char** argv);

}  // namespace kjudge
