#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "kernels/base/status.h"
#include "kernels/base/text.h"

namespace kjudge {

// The tensor memory that runs and tuning may hold at once, or one client's share of it.
// Thread-safe.
class MemoryBudget {
  struct Release {
    int64_t bytes;
    void operator()(MemoryBudget* budget) const {
      budget->reserved_ -= bytes;
      if (budget->whole_ != nullptr) budget->whole_->reserved_ -= bytes;
    }
  };

 public:
  // Gives the memory back when it goes.
  using Reservation = std::unique_ptr<MemoryBudget, Release>;

  explicit MemoryBudget(int64_t limit)
      : MemoryBudget(limit, "the daemon's --max-memory", nullptr) {}

  // Three quarters of this budget, for the client of that name. Without one, all of it.
  MemoryBudget& ShareOf(const std::string& client) {
    if (client.empty()) return *this;
    return Part(client, limit_, absl::StrCat("the client ", client, "'s memory"), this);
  }

  // For a client's share, likewise takes from its part of a device's own memory. Otherwise the
  // device alone decides, and nothing is reserved.
  absl::StatusOr<Reservation> ReserveOn(const std::string& device, int64_t device_bytes,
                                        int64_t bytes) {
    if (whole_ == nullptr) return Reservation(nullptr, {});
    return Part(device, device_bytes, absl::StrCat("this client's ", device, " memory"), nullptr)
        .Reserve(bytes);
  }

  // INVALID_ARGUMENT for a need that could never be met.
  absl::Status CheckWithinLimit(int64_t bytes) const {
    if (bytes <= limit_) return absl::OkStatus();
    return Invalid("the tensors need ", FormatBytes(bytes), ", above ", name_, " limit of ",
                   FormatBytes(limit_));
  }

  // RESOURCE_EXHAUSTED while others hold too much.
  absl::StatusOr<Reservation> Reserve(int64_t bytes) {
    KJ_RETURN_IF_ERROR(CheckWithinLimit(bytes));
    if (!TryTake(bytes)) return InUse(bytes);
    if (whole_ == nullptr || whole_->TryTake(bytes)) return Reservation(this, Release{bytes});
    reserved_ -= bytes;
    return whole_->InUse(bytes);
  }

  // As Reserve, for work that gives way to any request and so holds nothing.
  absl::Status CheckRoomFor(int64_t bytes) const {
    KJ_RETURN_IF_ERROR(CheckWithinLimit(bytes));
    return bytes <= limit_ - reserved_ ? absl::OkStatus() : InUse(bytes);
  }

  int64_t limit() const { return limit_; }
  int64_t reserved() const { return reserved_; }

 private:
  MemoryBudget(int64_t limit, std::string name, MemoryBudget* whole)
      : limit_(limit), name_(std::move(name)), whole_(whole) {}

  // Parts are kept for good, since reservations point to them.
  MemoryBudget& Part(const std::string& key, int64_t of_bytes, const std::string& name,
                     MemoryBudget* whole) {
    const std::lock_guard lock(parts_mutex_);
    std::unique_ptr<MemoryBudget>& part = parts_[key];
    if (part == nullptr) part.reset(new MemoryBudget(of_bytes / 4 * 3, name, whole));
    return *part;
  }

  bool TryTake(int64_t bytes) {
    for (int64_t held = reserved_; bytes <= limit_ - held;) {
      if (reserved_.compare_exchange_weak(held, held + bytes)) return true;
    }
    return false;
  }

  absl::Status InUse(int64_t bytes) const {
    return Error(absl::StatusCode::kResourceExhausted, "the tensors need ", FormatBytes(bytes),
                 ", and other requests hold too much of ", name_, " limit of ", FormatBytes(limit_),
                 "; try again");
  }

  int64_t limit_;
  std::string name_;
  MemoryBudget* whole_;
  std::atomic<int64_t> reserved_ = 0;
  std::mutex parts_mutex_;
  std::map<std::string, std::unique_ptr<MemoryBudget>> parts_;
};

}  // namespace kjudge
