#pragma once

#include <atomic>
#include <chrono>
#include <mutex>

#include "proto/transport/address.h"

namespace kjudge {

// The daemon of a client that was given no server. Thread-safe.
class OwnDaemon {
 public:
  explicit OwnDaemon(Address address) : address_(std::move(address)) {}

  // Starts it unless something listens there, and returns whether it did. It takes the kjudged
  // beside this program, or else the one on PATH.
  absl::StatusOr<bool> Start();

  void NoteAnswer() {
    if (!has_answered_) has_answered_ = true;
  }

 private:
  using Clock = std::chrono::steady_clock;

  Address address_;
  std::atomic<bool> has_answered_ = false;
  std::mutex mutex_;
  absl::Status failure_;
  Clock::time_point failure_expires_;
};

// Whether it is the UNAVAILABLE of a failed start, which waiting will not mend.
bool IsFailedStart(const absl::Status& status);

}  // namespace kjudge
