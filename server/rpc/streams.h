#pragma once

#include <grpcpp/support/server_callback.h>

#include <memory>
#include <mutex>

#include "kjudge/v1/dispatch.pb.h"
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
  SharedStream() = default;

  std::shared_ptr<Derived> self_;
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

}  // namespace kjudge
