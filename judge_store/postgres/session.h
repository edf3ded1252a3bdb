#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/base/status.h"

struct pg_conn;
struct pg_result;

namespace kjudge {

// The rows that one statement returned.
class Rows {
 public:
  explicit Rows(pg_result* result);

  int size() const;
  bool IsNull(int row, int column) const;
  int64_t Integer(int row, int column) const;
  absl::string_view Bytes(int row, int column) const;

 private:
  std::unique_ptr<pg_result, void (*)(pg_result*)> result_;
};

// One connection to PostgreSQL, which never waits without a limit. Its errors are UNAVAILABLE if
// waiting may cure them, ABORTED for a failed compare-and-set, RESOURCE_EXHAUSTED for a full disk,
// and otherwise FAILED_PRECONDITION.
class Session {
 public:
  using Timeout = std::chrono::milliseconds;
  static constexpr Timeout kTimeout{5000};

  // Tries the URL's hosts in order, for one that takes writes.
  static absl::StatusOr<std::unique_ptr<Session>> Open(const std::string& url);

  // Several statements in one round trip. Returns the rows of those that have any columns.
  absl::StatusOr<std::vector<Rows>> Run(const std::string& sql, Timeout timeout = kTimeout);
  // One statement, with parameters in binary form.
  absl::StatusOr<Rows> Call(const std::string& sql, std::span<const std::string> parameters,
                            Timeout timeout = kTimeout);

  // Whether another session has sent a notification, or the connection has broken.
  bool TakeNews();
  int socket() const;

 private:
  explicit Session(pg_conn* connection);

  absl::Status Configure();
  absl::StatusOr<std::vector<Rows>> Collect(int sent, Timeout timeout);
  absl::Status AwaitResult(std::chrono::steady_clock::time_point deadline);
  absl::Status Broken() const;

  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
  std::string unreplicated_;  // The server's warning that a commit did not wait for its standby.
};

// Whether libpq's account of a failed connection is of servers that are away, and not of a mistake.
bool DescribesAnOutage(absl::string_view message);

}  // namespace kjudge
