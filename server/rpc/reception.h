#pragma once

#include <grpcpp/support/server_callback.h>

#include <atomic>
#include <functional>
#include <memory>
#include <type_traits>
#include <vector>

#include "absl/functional/function_ref.h"
#include "google/protobuf/message.h"
#include "proto/grpc_status.h"
#include "server/access/shares.h"
#include "server/base/task_pool.h"
#include "server/rpc/gate.h"

namespace kjudge {

// A stream keeps its slots for as long as any queue holds it, which may be long after a cancel.
struct SlotHolder {
  std::vector<Shares::Slot> slots;
};

// Starts the calls that wait for something, each within its caller's share. All services use one.
class Reception {
 public:
  using Context = grpc::CallbackServerContext;
  using Finish = std::function<void(const absl::Status&)>;

  explicit Reception(const Gate& gate) : gate_(gate) {}

  // Until this, every call is told that the daemon is starting.
  void Open() { open_ = true; }
  // For the calls that are answered at once, and so are not started here.
  absl::Status CheckOpen() {
    if (!called_) called_ = true;  // Seldom written, so that the cores share its cache line.
    return open_ ? absl::OkStatus() : StartingError();
  }
  // Whether a call is in hand, or has come since this was last asked.
  bool WasUsed();

  // A waiting request is held in memory, so a large one counts as several.
  static Claim CallOf(const google::protobuf::Message& request);

  // `start` runs at once, and must not block. It calls its argument once, on any thread.
  grpc::ServerUnaryReactor* Start(Context* context, const Claim& claim,
                                  absl::FunctionRef<void(const Finish&)> start);
  // The same on the pool, where it may block.
  grpc::ServerUnaryReactor* Defer(Context* context, const google::protobuf::Message& request,
                                  const std::function<void(const Finish&)>& work);
  // For work that depends on who asks.
  grpc::ServerUnaryReactor* DeferFor(Context* context, const google::protobuf::Message& request,
                                     const std::function<void(const Caller&, const Finish&)>& work);

  // `open` takes the Caller, and returns the reactor of a SharedStream.
  template <typename Open>
  auto* Stream(Context* context, const std::vector<Claim>& claims, const Open& open) {
    using Reactor = std::remove_pointer_t<std::invoke_result_t<Open, const Caller&>>;
    absl::StatusOr<Admission> admitted = Admit(*context, claims);
    if (!admitted.ok()) return static_cast<Reactor*>(new Refusal<Reactor>(admitted.status()));
    Reactor* reactor = open(admitted->caller);
    // gRPC ends no stream before it has been given its reactor.
    dynamic_cast<SlotHolder&>(*reactor).slots = std::move(admitted->slots);
    return reactor;
  }

  TaskPool& pool() { return pool_; }
  Shares& shares() { return *shares_; }
  // Null when metrics are off.
  CallMetrics* metrics() const { return gate_.metrics(); }

 private:
  struct Admission {
    Caller caller;
    std::vector<Shares::Slot> slots;
  };

  template <typename Reactor>
  struct Refusal final : Reactor {
    explicit Refusal(const absl::Status& why) { this->Finish(ToGrpc(why)); }
    void OnDone() override { delete this; }
  };

  static absl::Status StartingError();
  absl::StatusOr<Admission> Admit(Context& context, const std::vector<Claim>& claims);
  grpc::ServerUnaryReactor* Begin(Context* context, const Claim& claim,
                                  absl::FunctionRef<void(const Caller&, const Finish&)> start);

  const Gate& gate_;
  std::atomic<bool> open_ = false;
  std::atomic<bool> called_ = false;
  std::shared_ptr<Shares> shares_ = std::make_shared<Shares>();
  TaskPool pool_{2};
};

}  // namespace kjudge
