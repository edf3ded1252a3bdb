#include "client/buffers/buffer_channel.h"

#include <algorithm>

#include "kernels/base/limits.h"
#include "kernels/base/status.h"
#include "proto/convert.h"

namespace kjudge {

void SharedBuffer::Free::operator()(std::byte* start) const { channel->Free(start); }

absl::StatusOr<std::span<std::byte>> BufferChannel::Allocate(int64_t bytes) {
  if (bytes < 0 || bytes > kMaxTensorBytes) return Invalid("cannot allocate ", bytes, " bytes");
  KJ_ASSIGN_OR_RETURN(SharedMemory shared, SharedMemory::Create(std::max<int64_t>(bytes, 1)));
  const std::span<std::byte> memory = shared.bytes().first(bytes);
  const std::lock_guard lock(buffers_mutex_);
  buffers_.emplace(memory.data(), Buffer{std::move(shared)});
  return memory;
}

void BufferChannel::Free(const std::byte* start) {
  const std::lock_guard turn(turn_mutex_);
  std::unique_lock listing(buffers_mutex_);
  const auto freed = buffers_.extract(start);
  listing.unlock();
  if (freed.mapped().handle != 0) Release(freed.mapped().handle);
}

void BufferChannel::Release(uint64_t handle) {
  v1::BufferRequest request;
  request.set_release(handle);
  // Without an answer the connection is closed, which frees it too.
  Exchange(request, DeadlineAfter(connection_->patience().timeout)).IgnoreError();
}

BufferChannel::Deadline BufferChannel::DeadlineAfter(Timeout timeout) {
  constexpr std::chrono::milliseconds kNever = std::chrono::years(1);
  return std::chrono::steady_clock::now() + std::min(timeout.value_or(kNever), kNever);
}

absl::StatusOr<std::unique_lock<std::timed_mutex>> BufferChannel::TakeTurn(Deadline deadline) {
  std::unique_lock turn(turn_mutex_, deadline);
  if (!turn)
    return absl::DeadlineExceededError("another thread's run outlasted this one's timeout");
  if (link_ != nullptr && link_->IsOver()) Disconnect(absl::UnavailableError("the daemon stopped"));
  return turn;
}

std::optional<absl::StatusOr<Candidate>> BufferChannel::Run(v1::BufferRequest& request,
                                                            std::span<const InputBuffer> inputs,
                                                            OutputBuffer output, Timeout timeout) {
  const auto is_shared = [this](InputBuffer bytes) { return Holding(bytes) != nullptr; };
  const auto all_shared = [&] {
    return is_shared(output) && std::ranges::all_of(inputs, is_shared);
  };
  if (!all_shared()) return std::nullopt;
  const Deadline deadline = DeadlineAfter(timeout);
  KJ_ASSIGN_OR_RETURN(const auto turn, TakeTurn(deadline));
  if (!all_shared()) return std::nullopt;  // The turn before may have withdrawn a page.
  if (link_ == nullptr) link_ = OpenSocketLink(*connection_);
  if (link_ == nullptr || !link_->passes_descriptors()) return std::nullopt;
  v1::BufferRequest::Run& run = *request.mutable_run();
  for (const InputBuffer input : inputs)
    KJ_RETURN_IF_ERROR(Locate(input, deadline, run.add_inputs()));
  KJ_RETURN_IF_ERROR(Locate(output, deadline, run.add_outputs()));
  KJ_ASSIGN_OR_RETURN(const v1::BufferReply reply, ExchangeInto(output, request, deadline));
  return FromProto(reply.kernel());
}

BufferChannel::Buffer* BufferChannel::Holding(InputBuffer bytes) {
  const std::lock_guard lock(buffers_mutex_);
  auto after = buffers_.upper_bound(bytes.data());
  if (after == buffers_.begin()) return nullptr;
  Buffer& buffer = (--after)->second;
  return buffer.memory.Shares(bytes) ? &buffer : nullptr;
}

void BufferChannel::Disconnect(absl::Status why) {
  link_.reset();
  ++links_ended_;
  last_end_ = std::move(why);
  const std::lock_guard lock(buffers_mutex_);
  for (auto& [start, buffer] : buffers_) buffer.handle = 0;
}

absl::Status BufferChannel::Locate(InputBuffer bytes, Deadline deadline,
                                   v1::BufferRequest::Extent* extent) {
  Buffer& buffer = *Holding(bytes);
  if (buffer.handle == 0) {
    v1::BufferRequest request;
    request.mutable_share()->set_bytes(std::ssize(buffer.memory.bytes()));
    const int file = buffer.memory.file();
    KJ_ASSIGN_OR_RETURN(const v1::BufferReply reply, Exchange(request, deadline, {&file, 1}));
    buffer.handle = reply.handle();
  }
  extent->set_handle(buffer.handle);
  extent->set_offset(bytes.data() - buffer.memory.bytes().data());
  extent->set_bytes(std::ssize(bytes));
  return absl::OkStatus();
}

absl::StatusOr<v1::BufferReply> BufferChannel::Exchange(const v1::BufferRequest& request,
                                                        Deadline deadline,
                                                        std::span<const int> attached) {
  absl::StatusOr<v1::BufferReply> reply = link_->Exchange(request, deadline, attached);
  if (!reply.ok()) {
    Disconnect(reply.status());
  } else if (reply->code() != 0) {
    return absl::Status(static_cast<absl::StatusCode>(reply->code()), reply->message());
  }
  return reply;
}

absl::StatusOr<v1::BufferReply> BufferChannel::ExchangeInto(OutputBuffer output,
                                                            const v1::BufferRequest& request,
                                                            Deadline deadline) {
  absl::StatusOr<v1::BufferReply> reply = Exchange(request, deadline);
  // The daemon answers only when its worker has finished or is dead.
  if (link_ != nullptr) return reply;
  Buffer& buffer = *Holding(output);
  const std::lock_guard lock(buffers_mutex_);
  KJ_RETURN_IF_ERROR(Located(buffer.memory.Withdraw(output), reply.status().message()));
  return reply;
}

}  // namespace kjudge
