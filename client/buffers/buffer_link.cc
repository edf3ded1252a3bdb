#include "client/buffers/buffer_link.h"

#include <grpcpp/completion_queue.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "kernels/base/file_descriptor.h"
#include "kernels/base/limits.h"
#include "proto/grpc_status.h"
#include "proto/transport/descriptors.h"

namespace kjudge {
namespace {

absl::Status OutOfTime() {
  return absl::DeadlineExceededError("the run did not finish within its timeout");
}

absl::Status DaemonWentAway(const Connection::Route& route) {
  return Error(absl::StatusCode::kUnavailable, "the daemon at ", route.address.ToString(),
               " went away during the request");
}

std::chrono::milliseconds TimeLeft(BufferLink::Deadline deadline) {
  return std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
}

class SocketLink final : public BufferLink {
 public:
  SocketLink(Connection& connection, const Connection::Route& route, FileDescriptor socket)
      : connection_(connection),
        route_(route),
        socket_(std::move(socket)),
        packet_(kMaxPacketBytes) {}

  absl::StatusOr<v1::BufferReply> Exchange(const v1::BufferRequest& request, Deadline deadline,
                                           std::span<const int> attached) override {
    bool alive = SendWithDescriptors(socket_.get(), request.SerializeAsString(), attached) > 0;
    for (pollfd answered{.fd = socket_.get(), .events = POLLIN}; alive && answered.revents == 0;) {
      const std::chrono::milliseconds left = TimeLeft(deadline);
      if (left.count() <= 0) return OutOfTime();
      // A run may rightly take long, so it is waited for as long as the daemon answers calls.
      const auto patience = std::min<std::chrono::milliseconds>(connection_.patience().timeout,
                                                                std::chrono::hours(1));
      if (poll(&answered, 1, static_cast<int>(std::min(left, patience).count())) == 0 &&
          patience < left) {
        alive = connection_.CheckAlive(route_);
      }
    }
    std::vector<FileDescriptor> none;
    const ssize_t count = alive ? ReceiveWithDescriptors(socket_.get(), packet_, none) : 0;
    v1::BufferReply reply;
    if (count > 0 && reply.ParseFromArray(packet_.data(), static_cast<int>(count))) return reply;
    return DaemonWentAway(route_);
  }

  bool passes_descriptors() const override { return true; }

  // With no request waiting, anything to read is the end of a daemon that has gone since.
  bool IsOver() const override {
    pollfd gone{.fd = socket_.get(), .events = POLLIN};
    return poll(&gone, 1, 0) != 0;
  }

 private:
  Connection& connection_;
  const Connection::Route& route_;
  FileDescriptor socket_;
  std::vector<char> packet_;
};

// Asynchronous only so that each exchange can have a deadline of its own.
class StreamLink final : public BufferLink {
 public:
  explicit StreamLink(const Connection::Route& route)
      : route_(route), stream_(route.stub->AsyncBuffers(&context_, &events_, this)) {}

  ~StreamLink() override {
    context_.TryCancel();
    if (pending_) Await(Deadline::max()).IgnoreError();
    Finish().IgnoreError();
    events_.Shutdown();
    Await(Deadline::max()).IgnoreError();
  }

  absl::StatusOr<v1::BufferReply> Exchange(const v1::BufferRequest& request, Deadline deadline,
                                           std::span<const int> /*attached*/) override {
    if (pending_) KJ_RETURN_IF_ERROR(Explained(Await(deadline)));  // The stream's start.
    stream_->Write(request, this);
    KJ_RETURN_IF_ERROR(Explained(Await(deadline)));
    stream_->Read(&reply_, this);
    KJ_RETURN_IF_ERROR(Explained(Await(deadline)));
    return std::move(reply_);
  }

  bool passes_descriptors() const override { return false; }
  bool IsOver() const override { return false; }

 private:
  absl::Status Await(Deadline deadline) {
    void* tag = nullptr;
    bool ok = false;
    pending_ = events_.AsyncNext(&tag, &ok, DeadlineIn(TimeLeft(deadline))) ==
               grpc::CompletionQueue::TIMEOUT;
    if (pending_) return OutOfTime();
    return ok ? absl::OkStatus() : DaemonWentAway(route_);
  }

  // A refusal of the whole stream is the daemon's own answer, and shows only in its status.
  absl::Status Explained(absl::Status failure) {
    if (!absl::IsUnavailable(failure)) return failure;
    absl::Status ended = Finish();
    return ended.ok() || absl::IsUnavailable(ended) || absl::IsCancelled(ended) ? failure : ended;
  }

  absl::Status Finish() {
    if (!std::exchange(finished_, true)) {
      stream_->Finish(&status_, this);
      Await(Deadline::max()).IgnoreError();
    }
    return FromGrpc(status_);
  }

  const Connection::Route& route_;
  grpc::CompletionQueue events_;
  grpc::ClientContext context_;
  v1::BufferReply reply_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::BufferRequest, v1::BufferReply>> stream_;
  bool pending_ = true;  // An operation has yet to be awaited.
  bool finished_ = false;
  grpc::Status status_;
};

}  // namespace

std::unique_ptr<BufferLink> OpenSocketLink(Connection& connection) {
  const Connection::Route& route = connection.route();
  const std::string path = route.address.BufferSocketPath();
  if (path.empty()) return nullptr;
  sockaddr_un name{.sun_family = AF_UNIX};
  path.copy(name.sun_path, sizeof(name.sun_path) - 1);
  FileDescriptor fresh(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fresh || connect(fresh.get(), reinterpret_cast<const sockaddr*>(&name), sizeof(name)) != 0)
    return nullptr;
  return std::make_unique<SocketLink>(connection, route, std::move(fresh));
}

std::unique_ptr<BufferLink> OpenStreamLink(Connection& connection) {
  return std::make_unique<StreamLink>(connection.route());
}

}  // namespace kjudge
