#pragma once

#include <sys/types.h>

#include <string>

#include "kernels/base/status.h"
#include "tests/support/temporary_directory.h"

namespace kjudge {

// A real PostgreSQL server on loopback and a temporary directory, with the database "store". It
// dies with the thread that started it.
class PostgresProcess {
 public:
  ~PostgresProcess() { Stop(); }

  // Returns once it answers. A later start has the same data and port.
  absl::Status Start();
  // As in a crash.
  void Stop();

  std::string url(const std::string& database = "store") const;
  // In a connection of its own.
  absl::Status Execute(const std::string& sql, const std::string& database = "store") const;
  absl::StatusOr<int64_t> QueryInteger(const std::string& sql) const;

 private:
  absl::Status Initialise();
  absl::Status AwaitAnswer();

  TemporaryDirectory directory_;
  int port_ = 0;
  pid_t pid_ = 0;
};

}  // namespace kjudge
