#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <stop_token>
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
// and otherwise FAILED_PRECONDITION. A statement that fails rolls its transaction back.
//
// Nothing outlasts a transaction, since a pooler may give the next to another of its connections.
class Session {
 public:
  using Timeout = std::chrono::milliseconds;
  static constexpr Timeout kTimeout{5000};

  // Tries the URL's hosts in order, for one that takes writes. `stop` ends any wait for a result.
  static absl::StatusOr<std::unique_ptr<Session>> Open(const std::string& url,
                                                       const std::stop_token& stop = {});

  // One statement in a transaction of its own, which takes one round trip.
  absl::StatusOr<Rows> Transact(const std::string& sql, std::span<const std::string> parameters,
                                Timeout timeout = kTimeout);
  // Starts a longer transaction, with the rows of its first statements. The caller commits it.
  enum class Access : uint8_t { kWrite, kSnapshot };
  absl::StatusOr<std::vector<Rows>> Begin(Access access, const std::string& sql,
                                          Timeout timeout = kTimeout);

  // These two continue a transaction.
  // Several statements in one round trip. Returns the rows of those that have any columns.
  absl::StatusOr<std::vector<Rows>> Run(const std::string& sql, Timeout timeout = kTimeout);
  // One statement, with parameters in binary form.
  absl::StatusOr<Rows> Call(const std::string& sql, std::span<const std::string> parameters,
                            Timeout timeout = kTimeout);

  // Asks for other sessions' notifications, unless a pooler is in between.
  absl::Status Listen();
  // Whether another session has sent a notification, or the connection has broken.
  bool TakeNews();
  int socket() const;

 private:
  Session(pg_conn* connection, std::stop_token stop);

  bool Send(const std::string& sql, std::span<const std::string> parameters = {});
  absl::StatusOr<std::vector<Rows>> Collect(bool sent, Timeout timeout);
  absl::StatusOr<std::vector<Rows>> Receive(Timeout timeout);
  absl::Status AwaitResult(std::chrono::steady_clock::time_point deadline);
  absl::Status Broken() const;

  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
  std::stop_token stop_;
  std::string unreplicated_;  // The server's warning that a commit did not wait for its standby.
};

// Whether libpq's account of a failed connection is of servers that are away, and not of a mistake.
bool DescribesAnOutage(absl::string_view message);

}  // namespace kjudge
