#include "server/devices/held_buffer.h"

#include "kernels/base/hash.h"

namespace kjudge {

absl::StatusOr<std::shared_ptr<const HeldBuffer>> HeldBuffer::Allocate(ManagedDevice& device,
                                                                       int64_t bytes,
                                                                       MemoryBudget& budget) {
  const MemoryRoom& room = device.room();
  if (const int64_t most = std::min(room.largest_buffer_bytes, room.total_bytes); bytes > most) {
    return Invalid("a buffer of ", FormatBytes(bytes), " is above the limit of ", FormatBytes(most),
                   " on ", device.name());
  }
  KJ_ASSIGN_OR_RETURN(MemoryBudget::Reservation reservation,
                      budget.Reserve(device.uses_host_memory() ? bytes : 0));
  worker::Request request;
  request.mutable_allocate()->set_held(RandomId());
  request.mutable_allocate()->set_bytes(bytes);
  const absl::StatusOr<worker::Reply> reply =
      device.holder().Judge(request, kHousekeepingTimeout + HandlingTime(bytes));
  KJ_RETURN_IF_ERROR(Located(reply.status(), device.name()));
  if (reply->failure() != v1::FAILURE_NONE)
    return Error(absl::StatusCode::kAborted, "the worker for ", device.name(), " ",
                 reply->reason());
  return std::shared_ptr<const HeldBuffer>(
      new HeldBuffer(device, request.allocate().held(), bytes, std::move(reservation)));
}

absl::Status HeldBuffer::CheckAlive() const {
  if (!worker_->over) return absl::OkStatus();
  return Error(absl::StatusCode::kFailedPrecondition, "the buffer ", FormatRevision(handle_),
               " is lost: the worker for ", device_.name(), " ", worker_->how,
               "; release it, and make it again");
}

absl::StatusOr<worker::Reply> HeldBuffer::Transfer(worker::Request::Transfer transfer,
                                                   std::span<const int> file) const {
  KJ_RETURN_IF_ERROR(CheckAlive());
  const std::chrono::nanoseconds timeout = kHousekeepingTimeout + HandlingTime(transfer.bytes());
  transfer.set_held(handle_);
  worker::Request request;
  *request.mutable_transfer() = std::move(transfer);
  KJ_ASSIGN_OR_RETURN(WorkerOutcome outcome, device_.holder().Call(request, timeout, file));
  if (!outcome.reply) return CheckAlive();
  return Unwrap(*std::move(outcome.reply));
}

}  // namespace kjudge
