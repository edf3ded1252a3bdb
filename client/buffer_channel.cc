#include "client/buffer_channel.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>

#include "kernels/core/host.h"
#include "kernels/core/limits.h"
#include "kernels/core/status.h"
#include "proto/convert.h"
#include "proto/descriptors.h"

namespace kjudge {

void SharedBuffer::Free::operator()(std::byte* start) const { channel->Free(start); }

BufferChannel::BufferChannel(std::shared_ptr<Connection> connection)
    : connection_(std::move(connection)), path_(connection_->address().BufferSocketPath()) {}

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
  const std::lock_guard lock(socket_mutex_);
  std::unique_lock listing(buffers_mutex_);
  const auto freed = buffers_.extract(start);
  listing.unlock();
  if (freed.mapped().handle == 0) return;
  v1::BufferRequest request;
  request.set_release(freed.mapped().handle);
  // Without an answer the connection is closed, which frees it too.
  Exchange(request, std::chrono::steady_clock::now() + std::chrono::seconds(1)).IgnoreError();
}

std::optional<absl::StatusOr<Candidate>> BufferChannel::Run(
    v1::BufferRequest& request, std::span<const InputBuffer> inputs, OutputBuffer output,
    std::optional<std::chrono::milliseconds> timeout) {
  constexpr std::chrono::milliseconds kNever = std::chrono::years(1);
  const Deadline deadline =
      std::chrono::steady_clock::now() + std::min(timeout.value_or(kNever), kNever);
  const auto is_shared = [this](InputBuffer bytes) { return Holding(bytes) != nullptr; };
  if (!is_shared(output) || !std::ranges::all_of(inputs, is_shared)) return std::nullopt;
  const std::unique_lock lock(socket_mutex_, deadline);
  if (!lock)
    return absl::DeadlineExceededError("another thread's run outlasted this one's timeout");
  // With no request waiting, anything to read is the end of a daemon that has gone since.
  if (pollfd gone{.fd = socket_.get(), .events = POLLIN}; socket_ && poll(&gone, 1, 0) != 0)
    Disconnect();
  if (!socket_ && !Connect()) return std::nullopt;
  return RunConnected(request, inputs, output, deadline);
}

BufferChannel::Buffer* BufferChannel::Holding(InputBuffer bytes) {
  const std::lock_guard lock(buffers_mutex_);
  auto after = buffers_.upper_bound(bytes.data());
  if (after == buffers_.begin()) return nullptr;
  Buffer& buffer = (--after)->second;
  const auto end = reinterpret_cast<uintptr_t>(after->first) + buffer.memory.size();
  return reinterpret_cast<uintptr_t>(bytes.data()) + bytes.size() <= end ? &buffer : nullptr;
}

bool BufferChannel::Connect() {
  if (path_.empty()) return false;
  sockaddr_un name{.sun_family = AF_UNIX};
  path_.copy(name.sun_path, sizeof(name.sun_path) - 1);
  FileDescriptor fresh(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (connect(fresh.get(), reinterpret_cast<const sockaddr*>(&name), sizeof(name)) != 0)
    return false;
  socket_ = std::move(fresh);
  packet_.resize(kMaxPacketBytes);
  return true;
}

void BufferChannel::Disconnect() {
  socket_ = FileDescriptor();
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

absl::StatusOr<Candidate> BufferChannel::RunConnected(v1::BufferRequest& request,
                                                      std::span<const InputBuffer> inputs,
                                                      OutputBuffer output, Deadline deadline) {
  v1::BufferRequest::Run& run = *request.mutable_run();
  for (const InputBuffer input : inputs)
    KJ_RETURN_IF_ERROR(Locate(input, deadline, run.add_inputs()));
  KJ_RETURN_IF_ERROR(Locate(output, deadline, run.add_outputs()));
  KJ_ASSIGN_OR_RETURN(const v1::BufferReply reply, Exchange(request, deadline));
  return FromProto(reply.kernel());
}

absl::StatusOr<v1::BufferReply> BufferChannel::Exchange(const v1::BufferRequest& request,
                                                        Deadline deadline,
                                                        std::span<const int> attached) {
  bool alive = SendWithDescriptors(socket_.get(), request.SerializeAsString(), attached) > 0;
  for (pollfd answered{.fd = socket_.get(), .events = POLLIN}; alive && answered.revents == 0;) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    if (left.count() <= 0) {
      Disconnect();
      return absl::DeadlineExceededError("the run did not finish within its timeout");
    }
    // A run may rightly take long, so it is waited for as long as the daemon answers calls.
    const auto patience =
        std::min<std::chrono::milliseconds>(connection_->patience().timeout, std::chrono::hours(1));
    if (poll(&answered, 1, static_cast<int>(std::min(left, patience).count())) == 0 &&
        patience < left) {
      alive = connection_->Call(&Connection::Stub::Echo, v1::EchoRequest()).ok();
    }
  }
  std::vector<FileDescriptor> none;
  const ssize_t count = alive ? ReceiveWithDescriptors(socket_.get(), packet_, none) : 0;
  v1::BufferReply reply;
  alive = count > 0 && reply.ParseFromArray(packet_.data(), static_cast<int>(count));
  if (!alive) {
    Disconnect();
    return Error(absl::StatusCode::kUnavailable, "the daemon at ", path_,
                 " went away during the run");
  }
  if (reply.code() != 0)
    return absl::Status(static_cast<absl::StatusCode>(reply.code()), reply.message());
  return reply;
}

}  // namespace kjudge
