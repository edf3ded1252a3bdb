#include "server/running/buffer_session.h"

#include "kernels/base/limits.h"
#include "kernels/base/terminal.h"

namespace kjudge {

BufferSession::BufferSession(const Parts& parts, int64_t most_data_bytes,
                             std::function<bool()> has_hung_up)
    : parts_(parts),
      most_data_bytes_(most_data_bytes),
      has_hung_up_(std::move(has_hung_up)),
      buffers_(std::make_shared<ClientBuffers>(parts.devices, parts.memory)) {}

BufferSession::~BufferSession() {
  if (const std::shared_ptr<RunTask> task = task_.lock()) task->abandoned = true;
}

v1::BufferReply BufferSession::ReplyWith(const absl::Status& status) {
  v1::BufferReply reply;
  reply.set_code(static_cast<int>(status.code()));
  reply.set_message(PrintableWithin(status.message(), kMaxReasonBytes));
  return reply;
}

void BufferSession::Handle(const v1::BufferRequest& request, std::vector<FileDescriptor> attached,
                           const Answer& answer) {
  if (const absl::Status status = Begin(request, attached, answer); !status.ok())
    answer(ReplyWith(status));
}

absl::Status BufferSession::Begin(const v1::BufferRequest& request,
                                  std::vector<FileDescriptor>& attached, const Answer& answer) {
  v1::BufferReply reply;
  switch (request.request_case()) {
    case v1::BufferRequest::kShare: {
      if (attached.size() != 1) return Invalid("share needs one descriptor, got ", attached.size());
      KJ_ASSIGN_OR_RETURN(const uint64_t handle,
                          buffers_->Share(std::move(attached[0]), request.share().bytes()));
      reply.set_handle(handle);
      break;
    }
    case v1::BufferRequest::kRelease:
      KJ_RETURN_IF_ERROR(buffers_->Release(request.release()));
      break;
    case v1::BufferRequest::kDescribe: {
      KJ_ASSIGN_OR_RETURN(const CheckedProblem problem, FromProto(request.describe()));
      if (!problem.external()) ToProto(problem.output(), reply.add_outputs());
      break;
    }
    case v1::BufferRequest::kRun:
      return Run(request.run(), answer);
    case v1::BufferRequest::kAllocate:
      return Allocate(request.allocate(), answer);
    case v1::BufferRequest::kWrite:
      return Transfer(request.write(), /*to_device=*/true, answer);
    case v1::BufferRequest::kRead:
      return Transfer(request.read(), /*to_device=*/false, answer);
    default:
      return absl::UnimplementedError("the request is empty, or newer than this daemon");
  }
  answer(std::move(reply));
  return absl::OkStatus();
}

absl::Status BufferSession::Allocate(const v1::BufferRequest::Allocate& request,
                                     const Answer& answer) {
  const int64_t bytes = request.bytes();
  if (bytes < 0 || bytes > kMaxTensorBytes) return Invalid("cannot allocate ", bytes, " bytes");
  KJ_ASSIGN_OR_RETURN(ManagedDevice* const device, parts_.devices.Named(request.device()));
  return device->queue().SubmitUrgent([buffers = buffers_, device, bytes, answer] {
    const absl::StatusOr<uint64_t> handle = buffers->Allocate(*device, bytes);
    v1::BufferReply reply = ReplyWith(handle.status());
    if (handle.ok()) {
      reply.set_handle(*handle);
      reply.set_device(device->name());
    }
    answer(std::move(reply));
  });
}

absl::Status BufferSession::Transfer(const v1::BufferRequest::Transfer& request, bool to_device,
                                     const Answer& answer) {
  KJ_ASSIGN_OR_RETURN(ClientBuffers::Movement movement, buffers_->PlanTransfer(request, to_device));
  if (!request.has_shared() && request.buffer().bytes() > most_data_bytes_) {
    return Invalid("the data is above the limit of ", FormatBytes(most_data_bytes_),
                   " in one message; send it in parts");
  }
  DeviceQueue& queue = movement.held->device().queue();
  return queue.SubmitUrgent([movement = std::move(movement), answer]() mutable {
    absl::StatusOr<worker::Reply> moved =
        movement.held->Transfer(std::move(movement.request), movement.descriptors);
    v1::BufferReply reply = ReplyWith(moved.status());
    if (moved.ok()) reply.set_data(std::move(*moved->mutable_data()));
    movement = {};  // So that a release which follows frees them at once.
    answer(std::move(reply));
  });
}

absl::Status BufferSession::Run(const v1::BufferRequest::Run& request, const Answer& answer) {
  KJ_ASSIGN_OR_RETURN(RunOrder order, RunOrderFromProto(request));
  KJ_ASSIGN_OR_RETURN(PlacedTensors tensors, buffers_->Place(order.problem, request));
  KJ_ASSIGN_OR_RETURN(const std::shared_ptr<RunTask> task,
                      parts_.runner.Admit(std::move(order), std::move(tensors)));
  task_ = task;
  task->has_hung_up = has_hung_up_;
  parts_.runner.Start(task, [answer](const absl::StatusOr<Candidate>& ran) {
    v1::BufferReply reply = ReplyWith(ran.status());
    if (ran.ok()) ToProto(*ran, reply.mutable_kernel());
    answer(std::move(reply));
  });
  return absl::OkStatus();
}

}  // namespace kjudge
