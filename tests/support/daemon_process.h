#pragma once

#include <sys/types.h>

#include <csignal>
#include <string>
#include <vector>

#include "client/client.h"
#include "tests/support/temporary_directory.h"

namespace kjudge {

// The path of a program that was built beside this one.
std::string SiblingProgram(const std::string& name);

// A real kjudged on a temporary directory. It dies with the thread that started it.
class DaemonProcess {
 public:
  ~DaemonProcess() { Stop(); }

  // Returns once it answers. Idle tuning is off, and it has the CPU alone unless `flags` name
  // devices or a worker.
  absl::Status Start(const std::vector<std::string>& flags = {});
  void Stop(int signal = SIGTERM);
  // Freezes or kills it, and waits: its threads can go on serving after kill() has returned.
  void Halt(int signal) const;

  Client Connect(ClientOptions options = {}) const;
  std::string store_path() const;
  const std::string& data_directory() const { return directory_.path(); }
  double ResidentBytes() const;
  double PeakResidentBytes() const;
  pid_t pid() const { return pid_; }

 private:
  TemporaryDirectory directory_;
  pid_t pid_ = 0;
};

}  // namespace kjudge
