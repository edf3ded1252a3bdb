#include "client/buffers/buffer_channel.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>

#include "kernels/base/host.h"
#include "kernels/base/limits.h"
#include "kernels/base/status.h"
#include "proto/convert.h"

namespace kjudge {

void SharedBuffer::Free::operator()(std::byte* start) const { channel->Free(start); }

absl::StatusOr<std::span<std::byte>> BufferChannel::Allocate(int64_t bytes) {
  if (bytes < 0 || bytes > kMaxTensorBytes) return Invalid("cannot allocate ", bytes, " bytes");
  const int64_t mapped = std::max<int64_t>(bytes, 1);
  Buffer buffer{FileDescriptor(memfd_create("kjudge-buffer", MFD_CLOEXEC | MFD_ALLOW_SEALING))};
  if (!buffer.file || ftruncate(buffer.file.get(), mapped) != 0 ||
      fcntl(buffer.file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return SystemError(absl::StatusCode::kResourceExhausted, "make a shared buffer");
  }
  KJ_ASSIGN_OR_RETURN(buffer.memory, Mapping::OfFile(buffer.file.get(), 0, mapped, true));
  const std::span<std::byte> memory = buffer.memory.bytes().first(bytes);
  const std::lock_guard lock(buffers_mutex_);
  buffers_.emplace(memory.data(), std::move(buffer));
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
  if (!is_shared(output) || !std::ranges::all_of(inputs, is_shared)) return std::nullopt;
  const Deadline deadline = DeadlineAfter(timeout);
  KJ_ASSIGN_OR_RETURN(const auto turn, TakeTurn(deadline));
  if (link_ == nullptr) link_ = OpenSocketLink(*connection_);
  if (link_ == nullptr || !link_->passes_descriptors()) return std::nullopt;
  v1::BufferRequest::Run& run = *request.mutable_run();
  for (const InputBuffer input : inputs)
    KJ_RETURN_IF_ERROR(Locate(input, deadline, run.add_inputs()));
  KJ_RETURN_IF_ERROR(Locate(output, deadline, run.add_outputs()));
  KJ_ASSIGN_OR_RETURN(const v1::BufferReply reply, Exchange(request, deadline));
  return FromProto(reply.kernel());
}

BufferChannel::Buffer* BufferChannel::Holding(InputBuffer bytes) {
  const std::lock_guard lock(buffers_mutex_);
  auto after = buffers_.upper_bound(bytes.data());
  if (after == buffers_.begin()) return nullptr;
  Buffer& buffer = (--after)->second;
  const auto end = reinterpret_cast<uintptr_t>(after->first) + buffer.memory.size();
  return reinterpret_cast<uintptr_t>(bytes.data()) + bytes.size() <= end ? &buffer : nullptr;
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
    request.mutable_share()->set_bytes(buffer.memory.size());
    const int file = buffer.file.get();
    KJ_ASSIGN_OR_RETURN(const v1::BufferReply reply, Exchange(request, deadline, {&file, 1}));
    buffer.handle = reply.handle();
  }
  extent->set_handle(buffer.handle);
  extent->set_offset(bytes.data() - buffer.memory.data());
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

}  // namespace kjudge
