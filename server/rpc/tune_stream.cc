#include <algorithm>

#include "proto/convert_sharing.h"
#include "server/rpc/handlers.h"
#include "server/rpc/streams.h"
#include "server/tuning/tune_session.h"

namespace kjudge {
namespace {

class TuneStream final : public EventStream<v1::TuneEvent, TuneStream>, public TuneListener {
 public:
  explicit TuneStream(Daemon& daemon) : daemon_(daemon) {}

  absl::Status Begin(const v1::TuneRequest& request) {
    TuneList list{.force = request.force(), .started = started_};
    KJ_ASSIGN_OR_RETURN(list.problems, FromProto(request.problems()));
    KJ_ASSIGN_OR_RETURN(list.constraints, FromProto(request.constraints()));
    KJ_ASSIGN_OR_RETURN(list.job, JobFromProto(request.constraints()));
    KJ_ASSIGN_OR_RETURN(list.budget, DurationFromProto("the budget", request.budget_seconds()));
    if (!std::ranges::all_of(list.problems, &CheckedProblem::external))
      KJ_RETURN_IF_ERROR(CheckSameMachine(list.constraints, request.machine_id()));
    return StartTuneSession(daemon_.tuner(), std::move(list), shared_from_this());
  }

  bool abandoned() const override { return ended_; }

  void OnProgress(size_t problem, const std::string& kernel, int steps) override {
    v1::TuneEvent event;
    event.set_problem(static_cast<int>(problem));
    event.mutable_progress()->set_kernel(kernel);
    event.mutable_progress()->set_steps(steps);
    SendIfIdle(std::move(event));
  }

  void OnResult(size_t problem, const TunedProblem& tuned, std::function<void()> resume) override {
    v1::TuneEvent event;
    event.set_problem(static_cast<int>(problem));
    ToProto(tuned.answer, daemon_, event.mutable_result()->mutable_ranked());
    event.mutable_result()->set_timed(tuned.timed);
    event.mutable_result()->set_not_stored(tuned.not_stored);
    Send(std::move(event), std::move(resume));
  }

  void OnEnd(const absl::Status& status) override { End(status); }

 private:
  Daemon& daemon_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
};

}  // namespace

grpc::ServerWriteReactor<v1::TuneEvent>* OpenTuneStream(Daemon& daemon, TaskPool& pool,
                                                        const v1::TuneRequest& request) {
  const auto stream = TuneStream::Create(daemon);
  // With a copy, since a cancelled call takes its request away.
  const absl::Status queued = pool.Submit([stream, request] {
    if (const absl::Status begun = stream->Begin(request); !begun.ok()) stream->End(begun);
  });
  if (!queued.ok()) stream->End(queued);
  return stream.get();
}

}  // namespace kjudge
