#pragma once

#include <grpcpp/support/server_callback.h>

#include <deque>
#include <fstream>
#include <functional>
#include <memory>
#include <mutex>

#include "kjudge/v1/dispatch.pb.h"
#include "kjudge/v1/store.pb.h"
#include "proto/grpc_status.h"
#include "server/daemon/daemon.h"
#include "server/rpc/reception.h"

namespace kjudge {

// A stream that other threads may still hold after gRPC is done with it.
template <typename Reactor, typename Derived>
class SharedStream : public Reactor,
                     public SlotHolder,
                     public std::enable_shared_from_this<Derived> {
 public:
  template <typename... Arguments>
  static std::shared_ptr<Derived> Create(Arguments&&... arguments) {
    auto stream = std::make_shared<Derived>(std::forward<Arguments>(arguments)...);
    stream->self_ = stream;
    return stream;
  }

  void OnCancel() override { End(absl::CancelledError("the call was cancelled")); }
  void OnDone() override { const auto last = std::move(self_); }

  void End(const absl::Status& status) {
    const std::lock_guard lock(mutex_);
    EndLocked(status);
  }

 protected:
  void EndLocked(const absl::Status& status) {
    if (!ended_.exchange(true)) this->Finish(ToGrpc(status));
  }

  std::mutex mutex_;
  std::atomic<bool> ended_ = false;  // After this, no operation may be started.

 private:
  friend Derived;
  template <typename, typename>
  friend class EventStream;
  SharedStream() = default;

  std::shared_ptr<Derived> self_;
};

// Writes events in the order in which they are given, from any thread.
template <typename Event, typename Derived>
class EventStream : public SharedStream<grpc::ServerWriteReactor<Event>, Derived> {
 public:
  // `then` is called once it has been written, unless the call has ended.
  void Send(Event event, std::function<void()> then = nullptr) {
    const std::lock_guard lock(this->mutex_);
    if (this->ended_) return;
    unsent_.emplace_back(std::move(event), std::move(then));
    if (unsent_.size() == 1) this->StartWrite(&unsent_.front().first);
  }

  // For news that a caller who is behind can do without.
  void SendIfIdle(Event event) {
    const std::lock_guard lock(this->mutex_);
    if (!this->ended_ && unsent_.empty())
      this->StartWrite(&unsent_.emplace_back(std::move(event), nullptr).first);
  }

  void OnWriteDone(bool ok) override {
    std::unique_lock lock(this->mutex_);
    if (!ok) this->EndLocked(absl::CancelledError("the caller is gone"));
    const std::function<void()> then = std::move(unsent_.front().second);
    unsent_.pop_front();
    if (this->ended_) unsent_.clear();  // What they would call may own this stream.
    if (!unsent_.empty()) this->StartWrite(&unsent_.front().first);
    lock.unlock();
    if (then && !this->ended_) then();
  }

 private:
  friend Derived;
  EventStream() = default;

  std::deque<std::pair<Event, std::function<void()>>> unsent_;  // The first is being written.
};

grpc::ServerWriteReactor<v1::TuneEvent>* OpenTuneStream(Daemon& daemon, TaskPool& pool,
                                                        const v1::TuneRequest& request);
grpc::ServerBidiReactor<v1::RunRequest, v1::RunResponse>* OpenRunStream(
    Daemon& daemon, const Caller& caller, grpc::CallbackServerContext& context);
grpc::ServerBidiReactor<v1::BufferRequest, v1::BufferReply>* OpenBuffersStream(Daemon& daemon,
                                                                               const Caller& caller,
                                                                               Shares& shares);
grpc::ServerWriteReactor<v1::Invalidation>* OpenWatchStream(Daemon& daemon, const Caller& caller,
                                                            const v1::WatchRequest& request);
grpc::ServerWriteReactor<v1::ChooseEvent>* OpenChooseStream(Daemon& daemon, CallMetrics* metrics,
                                                            const v1::ChooseRequest& request);
grpc::ServerWriteReactor<v1::GetJobResponse>* OpenJobStream(Daemon& daemon, TaskPool& pool,
                                                            const v1::GetJobRequest& request);

// Has the file made on the pool, and sends it in parts.
grpc::ServerWriteReactor<v1::FilePart>* SendFile(
    Reception& reception, grpc::CallbackServerContext* context, TaskPool& pool,
    const std::function<absl::StatusOr<std::fstream>(Archive::Stop)>& make);

}  // namespace kjudge
