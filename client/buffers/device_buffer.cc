#include "client/device_buffer.h"

#include <algorithm>

#include "client/buffers/buffer_channel.h"
#include "kernels/base/limits.h"
#include "proto/convert.h"

namespace kjudge {
namespace {

constexpr int64_t kStagingBytes = 4 << 20;

}  // namespace

absl::Status DeviceBuffer::Write(std::span<const std::byte> from, int64_t offset) {
  return held_.get_deleter().channel->Transfer(*this, offset, from, {});
}

absl::Status DeviceBuffer::Read(std::span<std::byte> to, int64_t offset) const {
  return held_.get_deleter().channel->Transfer(*this, offset, {}, to);
}

void DeviceBuffer::Free::operator()(const Held* held) const {
  const std::unique_ptr<const Held> owned(held);
  const std::lock_guard turn(channel->turn_mutex_);
  if (held->link == channel->links_ended_) channel->Release(held->handle);
}

absl::StatusOr<DeviceBuffer> BufferChannel::Allocate(const std::string& device, int64_t bytes) {
  KJ_RETURN_IF_ERROR(CheckDeviceName(device));
  v1::BufferRequest request;
  request.mutable_allocate()->set_device(device);
  request.mutable_allocate()->set_bytes(bytes);
  const Deadline deadline = DeadlineAfter(std::nullopt);
  KJ_ASSIGN_OR_RETURN(const auto turn, TakeTurn(deadline));
  absl::StatusOr<v1::BufferReply> reply;
  if (link_ != nullptr) reply = Exchange(request, deadline);
  if (link_ == nullptr) {  // Perhaps it was to a daemon that has restarted since.
    // It waits for a daemon that is starting, which has its socket before it answers.
    KJ_RETURN_IF_ERROR(connection_->Call(&Connection::Stub::Echo, v1::EchoRequest()).status());
    link_ = OpenSocketLink(*connection_);
    if (link_ == nullptr) link_ = OpenStreamLink(*connection_);
    reply = Exchange(request, deadline);
  }
  KJ_RETURN_IF_ERROR(reply.status());
  return DeviceBuffer({reply->device(), bytes, reply->handle(), links_ended_}, shared_from_this());
}

absl::Status BufferChannel::Locate(const DeviceBuffer& buffer, int64_t offset, int64_t bytes,
                                   Extent* extent) const {
  if (buffer.held_.get_deleter().channel.get() != this)
    return Invalid("the buffer belongs to another client");
  if (buffer.held_->link != links_ended_) {
    return Error(absl::StatusCode::kFailedPrecondition, "the buffer on ", buffer.device(),
                 " was lost with its connection: ", last_end_.message());
  }
  if (offset < 0 || offset > buffer.size() || bytes > buffer.size() - offset) {
    return Invalid(bytes, " bytes at offset ", offset, " reach outside a device's buffer of ",
                   buffer.size());
  }
  extent->set_handle(buffer.held_->handle);
  extent->set_offset(offset);
  extent->set_bytes(bytes);
  return absl::OkStatus();
}

absl::StatusOr<Candidate> BufferChannel::Run(v1::BufferRequest& request,
                                             std::span<const DeviceBuffer* const> inputs,
                                             const DeviceBuffer& output, Timeout timeout) {
  const Deadline deadline = DeadlineAfter(timeout);
  KJ_ASSIGN_OR_RETURN(const auto turn, TakeTurn(deadline));
  v1::BufferRequest::Run& run = *request.mutable_run();
  for (const DeviceBuffer* input : inputs) {
    if (input == nullptr) return Invalid("an input's buffer is null");
    KJ_RETURN_IF_ERROR(Locate(*input, 0, input->size(), run.add_inputs()));
  }
  KJ_RETURN_IF_ERROR(Locate(output, 0, output.size(), run.add_outputs()));
  KJ_ASSIGN_OR_RETURN(const v1::BufferReply reply, Exchange(request, deadline));
  return FromProto(reply.kernel());
}

absl::Status BufferChannel::Transfer(const DeviceBuffer& buffer, int64_t offset, InputBuffer from,
                                     OutputBuffer to) {
  const InputBuffer host = from.empty() ? to : from;
  KJ_ASSIGN_OR_RETURN(const auto turn, TakeTurn(DeadlineAfter(std::nullopt)));
  Extent part;
  KJ_RETURN_IF_ERROR(Locate(buffer, offset, std::ssize(host), &part));
  int64_t at_once = kMaxStreamDataBytes;
  if (link_->passes_descriptors())
    at_once = Holding(host) != nullptr ? std::ssize(host) : kStagingBytes;
  for (int64_t done = 0; done < std::ssize(host); done += at_once) {
    const int64_t count = std::min(at_once, std::ssize(host) - done);
    part.set_offset(offset + done);
    part.set_bytes(count);
    KJ_RETURN_IF_ERROR(from.empty() ? TransferPart(part, {}, to.subspan(done, count))
                                    : TransferPart(part, from.subspan(done, count), {}));
  }
  return absl::OkStatus();
}

absl::Status BufferChannel::TransferPart(const Extent& part, InputBuffer from, OutputBuffer to) {
  const Deadline deadline = DeadlineAfter(std::nullopt);
  v1::BufferRequest request;
  v1::BufferRequest::Transfer& transfer =
      from.empty() ? *request.mutable_read() : *request.mutable_write();
  *transfer.mutable_buffer() = part;
  if (!link_->passes_descriptors() || part.bytes() <= kMaxPacketDataBytes) {
    transfer.mutable_data()->assign(reinterpret_cast<const char*>(from.data()), from.size());
    KJ_ASSIGN_OR_RETURN(const v1::BufferReply reply, Exchange(request, deadline));
    if (reply.data().size() != to.size())
      return absl::InternalError("the daemon sent data of the wrong size");
    std::ranges::copy(std::as_bytes(std::span(reply.data())), to.begin());
    return absl::OkStatus();
  }
  InputBuffer shared = from.empty() ? to : from;
  const bool staged = Holding(shared) == nullptr;
  if (staged) {
    if (staging_.empty()) {
      KJ_ASSIGN_OR_RETURN(staging_, Allocate(kStagingBytes));
    }
    std::ranges::copy(from, staging_.begin());
    shared = staging_.first(part.bytes());
  }
  KJ_RETURN_IF_ERROR(Locate(shared, deadline, transfer.mutable_shared()));
  // All of the staging buffer, so that it is still shared afterwards.
  KJ_RETURN_IF_ERROR((to.empty() ? Exchange(request, deadline)
                                 : ExchangeInto(staged ? staging_ : to, request, deadline))
                         .status());
  if (staged) std::ranges::copy(shared.first(to.size()), to.begin());
  return absl::OkStatus();
}

}  // namespace kjudge
