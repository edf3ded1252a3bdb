#include "client/picks/choose.h"

#include <grpcpp/completion_queue.h>

#include <thread>

#include "kernels/base/status.h"

namespace kjudge {
namespace {

using WallClock = std::chrono::system_clock;

// A Choose stream whose every step has a deadline, which gRPC's blocking streams do not offer.
class ChooseCall {
 public:
  ChooseCall(Connection::Stub& stub, const v1::ChooseRequest& request, bool wait_for_daemon,
             WallClock::time_point deadline) {
    context_.set_wait_for_ready(wait_for_daemon);
    stream_ = stub.AsyncChoose(&context_, request, &queue_, this);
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

struct ChooseAttempt {
  // Reads one daemon's stream to its end.
  absl::Status On(const Connection::Route& route, bool wait_in_grpc) {
    constexpr std::chrono::seconds kHeartbeat{1};
    request.set_wait_seconds(
        std::max(std::chrono::duration<double>(wait_until - WallClock::now()).count(), 0.0));
    const std::chrono::milliseconds timeout = patience.timeout;
    WallClock::time_point next_event =
        connection.has_several() ? DeadlineIn(timeout) : connection.PutOff(deadline, patience);
    ChooseCall call(*route.stub, request, wait_in_grpc, next_event);
    for (v1::ChooseEvent event; call.Read(event, next_event);) {
      if (event.has_chosen()) {
        chosen = std::move(*event.mutable_chosen());
        return absl::OkStatus();
      }
      absl::Status status;
      if (event.has_lease() && on_lease) {
        connection.Settle(route);  // Only this daemon knows the lease.
        status = on_lease(event.lease(), request);
      }
      // The handler has been patient already if it found the daemon away.
      deadline = absl::IsUnavailable(status) ? WallClock::now() : DeadlineIn(timeout);
      next_event = deadline + kHeartbeat;
      KJ_RETURN_IF_ERROR(status);
    }
    KJ_RETURN_IF_ERROR(Connection::Outcome(route, call.Finish()));
    return absl::InternalError("the daemon sent no pick");
  }

  Connection& connection;
  v1::ChooseRequest& request;
  const LeaseHandler& on_lease;
  WallClock::time_point wait_until;
  Connection::Patience patience;
  WallClock::time_point deadline = DeadlineIn(patience.timeout);  // Put off by each sign of life.
  v1::RankResponse chosen;
};

}  // namespace

absl::StatusOr<v1::RankResponse> Choose(Connection& connection, v1::ChooseRequest& request,
                                        std::chrono::milliseconds wait,
                                        Connection::Patience patience,
                                        const LeaseHandler& on_lease) {
  constexpr std::chrono::milliseconds kPause{20};
  constexpr std::chrono::milliseconds kPauseForTheStore{200};
  ChooseAttempt attempt{connection, request, on_lease, DeadlineIn(wait), patience};
  WallClock::time_point store_deadline = WallClock::time_point::max();
  for (bool first_round = true;; first_round = false, connection.Pause()) {
    absl::Status status = connection.AskEach(
        [&](const Connection::Route& route) {
          return attempt.On(route, connection.WaitsInGrpc(patience, first_round));
        },
        patience);
    if (status.ok()) return std::move(attempt.chosen);
    if (absl::IsAborted(status) && attempt.request.has_declaration()) continue;  // From a lease.
    if (!absl::IsUnavailable(status) || !patience.wait_for_daemon || IsFailedStart(status))
      return status;
    if (IsStoreAway(status)) {
      // Ranks that gave up at once would differ after every failover of the database.
      store_deadline = std::min(store_deadline, DeadlineIn(patience.timeout));
      if (DeadlineIn(kPauseForTheStore) >= store_deadline) return status;
      std::this_thread::sleep_for(kPauseForTheStore);
      attempt.deadline = DeadlineIn(patience.timeout);
    } else if (DeadlineIn(kPause) >= connection.PutOff(attempt.deadline, patience)) {
      return status;
    }
  }
}

}  // namespace kjudge
