#pragma once

#include <memory>
#include <span>

#include "server/base/memory_budget.h"
#include "server/devices/managed_device.h"

namespace kjudge {

// Memory that a device's worker holds for a client. It is freed when this goes, and is lost with
// that worker. Its methods that call the worker are for tasks on the device's queue.
class HeldBuffer {
 public:
  // A device that computes on the host's CPUs takes the memory from `budget`.
  static absl::StatusOr<std::shared_ptr<const HeldBuffer>> Allocate(ManagedDevice& device,
                                                                    int64_t bytes,
                                                                    MemoryBudget& budget);
  HeldBuffer(const HeldBuffer&) = delete;
  ~HeldBuffer() { device_.ForgetBuffer(handle_); }

  ManagedDevice& device() const { return device_; }
  uint64_t handle() const { return handle_; }
  int64_t bytes() const { return bytes_; }

  // FAILED_PRECONDITION, with the cause, once its worker is gone.
  absl::Status CheckAlive() const;

  // Fills in the request's `held`. `file` is its region's, if it has one.
  absl::StatusOr<worker::Reply> Transfer(worker::Request::Transfer transfer,
                                         std::span<const int> file) const;

 private:
  HeldBuffer(ManagedDevice& device, uint64_t handle, int64_t bytes,
             MemoryBudget::Reservation reservation)
      : device_(device),
        handle_(handle),
        bytes_(bytes),
        reservation_(std::move(reservation)),
        worker_(device.holder().KeepWorker()) {}

  ManagedDevice& device_;
  uint64_t handle_;
  int64_t bytes_;
  MemoryBudget::Reservation reservation_;
  std::shared_ptr<const WorkerLife> worker_;
};

}  // namespace kjudge
