#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "absl/functional/function_ref.h"
#include "judge_store/postgres/session.h"

namespace kjudge {

// Keeps a session open. A thread of its own replaces a lost one, so that during an outage a caller
// is refused at once, however long each attempt to connect takes. For one calling thread.
class Link {
 public:
  using Connect = std::function<absl::StatusOr<std::unique_ptr<Session>>(const std::stop_token&)>;

  // `first` is the outcome of a first attempt.
  Link(Connect connect, absl::StatusOr<std::unique_ptr<Session>> first);

  // Runs `work`, and once more if the session is lost meanwhile and another can be had promptly.
  // So it must be idempotent. Any failure but a refused write is UNAVAILABLE.
  absl::Status Use(absl::FunctionRef<absl::Status(Session&)> work);

  // Null during an outage.
  Session* session();

 private:
  absl::Status UseOnce(absl::FunctionRef<absl::Status(Session&)> work);
  void Reconnect(const std::stop_token& stop);

  Connect connect_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::unique_ptr<Session> session_;  // The caller's alone while it is set.
  absl::Status outage_;
  int64_t attempts_ = 0;
  std::jthread thread_;
};

}  // namespace kjudge
