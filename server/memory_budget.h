#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "kernels/core/status.h"
#include "kernels/core/text.h"

namespace kjudge {

// The tensor memory that runs and tuning may hold at once. Thread-safe.
class MemoryBudget {
  struct Release {
    int64_t bytes;
    void operator()(MemoryBudget* budget) const { budget->reserved_ -= bytes; }
  };

 public:
  // Gives the memory back when it goes.
  using Reservation = std::unique_ptr<MemoryBudget, Release>;

  explicit MemoryBudget(int64_t limit) : limit_(limit) {}

  // INVALID_ARGUMENT for a need that could never be met.
  absl::Status CheckWithinLimit(int64_t bytes) const {
    if (bytes <= limit_) return absl::OkStatus();
    return Invalid("the tensors need ", FormatBytes(bytes),
                   ", above the daemon's --max-memory limit of ", FormatBytes(limit_));
  }

  // RESOURCE_EXHAUSTED while others hold too much.
  absl::StatusOr<Reservation> Reserve(int64_t bytes) {
    KJ_RETURN_IF_ERROR(CheckWithinLimit(bytes));
    for (int64_t held = reserved_; bytes <= limit_ - held;) {
      if (reserved_.compare_exchange_weak(held, held + bytes))
        return Reservation(this, Release{bytes});
    }
    return InUse(bytes);
  }

  // As Reserve, for work that gives way to any request and so holds nothing.
  absl::Status CheckRoomFor(int64_t bytes) const {
    KJ_RETURN_IF_ERROR(CheckWithinLimit(bytes));
    return bytes <= limit_ - reserved_ ? absl::OkStatus() : InUse(bytes);
  }

  int64_t limit() const { return limit_; }
  int64_t reserved() const { return reserved_; }

 private:
  absl::Status InUse(int64_t bytes) const {
    return Error(absl::StatusCode::kResourceExhausted, "the tensors need ", FormatBytes(bytes),
                 ", and other requests hold too much of the daemon's --max-memory limit of ",
                 FormatBytes(limit_), "; try again");
  }

  int64_t limit_;
  std::atomic<int64_t> reserved_ = 0;
};

}  // namespace kjudge
