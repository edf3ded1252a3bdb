#pragma once

#include <any>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "client/client.h"

namespace CLI {
class App;
}

namespace kjudge {

// What several commands take, as typed.
struct SharedFlags {
  absl::StatusOr<Client> Connect() const;
  absl::StatusOr<Constraints> ToConstraints() const;
  absl::StatusOr<std::vector<CheckedProblem>> ToProblems() const;

  std::vector<std::string> words;  // The positional ones.
  bool json = false;
  ClientOptions connection;
  std::string job;
  std::optional<uint64_t> epoch;
  std::string lock_file;
  std::string workload;
  std::vector<std::string> on;
  std::string device_class;
  std::optional<int> threads;
  bool deterministic = false;
  std::optional<double> max_error;
};

// Declares one command's flags, which its help lists in the same order.
class Flags {
 public:
  enum Count : uint8_t { kAtMostOne, kOne, kOneOrMore };

  Flags(CLI::App& app, SharedFlags& shared) : app_(app), shared_(shared) {}

  // Comes first, and adds the connection's flags and --json.
  void Describe(const std::string& summary, const std::string& example);

  // These fill in SharedFlags.
  void Words(Count count, const std::string& name, const std::string& meaning);
  // Words, of which the first is one of `actions`. Only completions use that list.
  void Actions(const std::string& name, const std::vector<std::string>& actions,
               const std::string& meaning);
  void AddConnection();
  void AddJson();
  void AddProblems();  // With their constraints and job.
  void AddConstraints();
  void AddDeviceClass();
  void AddJob();
  void AddLock();

  // A command's own. Each value is set by the time its action runs, and lives as long as this.
  const bool* Switch(const std::string& flag, const std::string& meaning);
  const std::string* Text(const std::string& flag, const std::string& type,
                          const std::string& meaning);
  const std::optional<double>* Seconds(const std::string& flag, const std::string& meaning);
  // Takes any letter case, and gives the choice as it is spelled here.
  const std::string* Choice(const std::string& flag, const std::string& type,
                            const std::vector<std::string>& choices, const std::string& meaning);
  const std::string* OptionalOutput(const std::string& meaning = "The file to write");
  const std::string* RequiredOutput(const std::string& meaning);
  const std::string* ClassFilter();

  // For what the methods above cannot say.
  CLI::App& app() { return app_; }
  SharedFlags& shared() { return shared_; }

 private:
  template <typename T>
  T& NewValue() {
    return values_.emplace_back().emplace<T>();
  }

  CLI::App& app_;
  SharedFlags& shared_;
  std::deque<std::any> values_;
};

inline std::string PathOrStandardInput(const std::string& word) {
  return word == "-" ? "/dev/stdin" : word;
}

}  // namespace kjudge
