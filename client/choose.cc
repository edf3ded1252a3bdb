#include "client/choose.h"

#include <grpcpp/completion_queue.h>

#include <thread>

#include "kernels/core/status.h"

namespace kjudge {
namespace {

using WallClock = std::chrono::system_clock;

// A Choose stream whose every step has a deadline, which gRPC's blocking streams do not offer.
class ChooseCall {
 public:
  ChooseCall(Connection& connection, const v1::ChooseRequest& request, bool wait_for_daemon,
             WallClock::time_point deadline) {
    context_.set_wait_for_ready(wait_for_daemon);
    stream_ = connection.stub().AsyncChoose(&context_, request, &queue_, this);
    open_ = Await(deadline);
  }

  ~ChooseCall() {
    context_.TryCancel();
    std::ignore = Finish();
    queue_.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) {
    }
  }

  bool Read(v1::ChooseEvent& event, WallClock::time_point deadline) {
    if (!open_) return false;
    stream_->Read(&event, this);
    open_ = Await(deadline);
    return open_;
  }

  // For after a read that failed.
  grpc::Status Finish() {
    if (!std::exchange(finished_, true)) {
      stream_->Finish(&status_, this);
      Await(WallClock::time_point::max());
    }
    return timed_out_ ? grpc::Status(grpc::StatusCode::UNAVAILABLE, "") : status_;
  }

 private:
  bool Await(WallClock::time_point deadline) {
    void* tag = nullptr;
    bool ok = false;
    if (queue_.AsyncNext(&tag, &ok, deadline) == grpc::CompletionQueue::GOT_EVENT) return ok;
    timed_out_ = true;
    context_.TryCancel();
    queue_.Next(&tag, &ok);
    return false;
  }

  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReader<v1::ChooseEvent>> stream_;
  grpc::Status status_;
  bool open_ = false;
  bool timed_out_ = false;
  bool finished_ = false;
};

}  // namespace

absl::StatusOr<v1::RankResponse> Choose(Connection& connection, v1::ChooseRequest request,
                                        std::chrono::milliseconds wait,
                                        Connection::Patience patience,
                                        const LeaseHandler& on_lease) {
  constexpr std::chrono::seconds kHeartbeat{1};
  constexpr std::chrono::milliseconds kPause{20};
  const WallClock::time_point wait_until = DeadlineIn(wait);
  for (auto deadline = DeadlineIn(patience.timeout);; std::this_thread::sleep_for(kPause)) {
    request.set_wait_seconds(
        std::max(std::chrono::duration<double>(wait_until - WallClock::now()).count(), 0.0));
    ChooseCall call(connection, request, patience.wait_for_daemon, deadline);
    absl::Status status;
    WallClock::time_point next_event = deadline;
    for (v1::ChooseEvent event; status.ok() && call.Read(event, next_event);) {
      if (event.has_chosen()) return std::move(*event.mutable_chosen());
      if (event.has_lease() && on_lease) status = on_lease(event.lease());
      // The handler has been patient already if it found the daemon away.
      deadline = absl::IsUnavailable(status) ? WallClock::now() : DeadlineIn(patience.timeout);
      next_event = deadline + kHeartbeat;
    }
    if (status.ok()) status = connection.Outcome(call.Finish());
    if (status.ok()) return absl::InternalError("the daemon sent no pick");
    const bool may_return =
        absl::IsUnavailable(status) && patience.wait_for_daemon && DeadlineIn(kPause) < deadline;
    if (!absl::IsAborted(status) && !may_return) return status;
    if (absl::IsAborted(status) && !request.has_declaration()) return status;  // Not from a lease.
  }
}

}  // namespace kjudge
