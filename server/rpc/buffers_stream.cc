#include "kernels/base/limits.h"
#include "server/rpc/streams.h"
#include "server/running/buffer_session.h"

namespace kjudge {
namespace {

// Reads a request, writes its reply, and so on. The client's buffers last as long as it does.
class BuffersStream final
    : public SharedStream<grpc::ServerBidiReactor<v1::BufferRequest, v1::BufferReply>,
                          BuffersStream> {
 public:
  BuffersStream(Daemon& daemon, Caller caller, Shares& shares)
      : caller_(std::move(caller)),
        shares_(shares),
        session_(std::make_shared<BufferSession>(
            BufferSession::Parts{daemon.runner(), daemon.devices(),
                                 daemon.memory().ShareOf(caller_.name)},
            kMaxStreamDataBytes)) {}

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    if (!ok) EndLocked(absl::CancelledError("the caller is gone"));
    if (!ended_) StartRead(&request_);
  }

  void Begin() { OnWriteDone(true); }

  void OnReadDone(bool ok) override {
    std::unique_lock lock(mutex_);
    if (!ok) EndLocked(absl::OkStatus());
    if (ended_) return;
    // The answer may come, and the next read start, before Handle returns.
    const v1::BufferRequest request = std::move(request_);
    const std::shared_ptr<BufferSession> session = session_;
    lock.unlock();
    const absl::StatusOr<Shares::Slot> slot = SlotFor(request);
    if (!slot.ok()) {
      Send(BufferSession::ReplyWith(slot.status()));
      return;
    }
    session->Handle(request, {}, [stream = shared_from_this(), slot](v1::BufferReply reply) {
      stream->Send(std::move(reply));
    });
  }

  void OnDone() override {
    std::unique_lock lock(mutex_);
    std::shared_ptr<BufferSession> session = std::move(session_);
    lock.unlock();
    session.reset();
    SharedStream::OnDone();
  }

 private:
  // Giving memory back waits for no device, and is never refused.
  absl::StatusOr<Shares::Slot> SlotFor(const v1::BufferRequest& request) const {
    return request.has_release() ? Shares::Slot() : shares_.Take(caller_, {Resource::kRuns});
  }

  void Send(v1::BufferReply reply) {
    const std::lock_guard lock(mutex_);
    if (ended_) return;
    reply_ = std::move(reply);
    StartWrite(&reply_);
  }

  Caller caller_;
  Shares& shares_;
  std::shared_ptr<BufferSession> session_;
  v1::BufferRequest request_;
  v1::BufferReply reply_;
};

}  // namespace

grpc::ServerBidiReactor<v1::BufferRequest, v1::BufferReply>* OpenBuffersStream(Daemon& daemon,
                                                                               const Caller& caller,
                                                                               Shares& shares) {
  const auto stream = BuffersStream::Create(daemon, caller, shares);
  stream->Begin();
  return stream.get();
}

}  // namespace kjudge
