#include <cmath>
#include <ctime>

#include "kernels/base/checked_math.h"
#include "kernels/base/limits.h"
#include "kernels/base/status.h"
#include "kernels/base/text.h"
#include "kernels/core/spelling.h"
#include "proto/convert_sharing.h"
#include "server/records/imported_class.h"
#include "server/rpc/handlers.h"
#include "server/rpc/streams.h"

namespace kjudge {
namespace {

absl::Status ReadEpisode(const v1::JobEpisode& message, Ask& ask) {
  if (ask.job.name.empty()) return Invalid("an episode needs a job");
  if (!v1::JobEpisode::Kind_IsValid(message.kind()))
    return Invalid("the episode's kind is unknown");
  KJ_RETURN_IF_ERROR(CheckName("the episode's variant", message.name()));
  ask.episode = JobEpisode{.job = ask.job.name,
                           .id = message.id(),
                           .kind = static_cast<JobEpisode::Kind>(message.kind()),
                           .epoch = ask.job.epoch,
                           .problem = ProblemKey(ask.problem),
                           .name = message.name(),
                           .host = ask.host,
                           .began_unix_seconds = message.began_unix_seconds(),
                           .ended_unix_seconds = std::time(nullptr)};
  return absl::OkStatus();
}

absl::Status ReadSearch(const v1::ChooseRequest& request, Ask& ask) {
  const v1::SearchLimits& given = request.search();
  if (given.has_trials() && given.trials() < 1)
    return Invalid("the trials must be 1 or more, got ", given.trials());
  if (given.has_budget_seconds() && !(given.budget_seconds() > 0))
    return Invalid("the budget must be above 0 seconds, got ", given.budget_seconds());
  ask.search = SearchLimits{.trials = given.trials(),
                            .budget_ns = SaturatingRound(std::ceil(given.budget_seconds() * 1e9)),
                            .parallel_compiles = given.parallel_compiles(),
                            .spares_jury = given.spares_jury()};
  for (const v1::Variant& variant : request.declaration().variants()) {
    if (variant.parameters().size() > kMaxReasonBytes)
      return Invalid("a variant's parameters are above the limit of ", kMaxReasonBytes, " bytes");
    if (!variant.parameters().empty()) ask.parameters[variant.name()] = variant.parameters();
  }
  return absl::OkStatus();
}

absl::Status ReadDeclaration(const v1::ChooseRequest& request, Ask& ask) {
  if (!ask.problem.external()) {
    return Invalid(ask.problem.op(), " is built in; an external op's name has a dot");
  }
  KJ_RETURN_IF_ERROR(CheckName("the host's name", request.host()));
  KJ_RETURN_IF_ERROR(CheckName("the device's UUID", request.device_uuid()));
  const v1::Declaration& declared = request.declaration();
  const DeviceClass device_class = FromProto(declared.device_class());
  if (declared.source() == kImportSource || IsImportedClass(device_class.Name()))
    return Invalid("the source 'import', and classes that end in 'imported', are kept for imports");
  ask.declaration = Declaration{.device_class = device_class,
                                .op = ask.problem.op(),
                                .dtypes = ask.problem.dtypes(),
                                .source = declared.source(),
                                .variants = FromProto(declared.variants())};
  ask.excluded = {request.excluded().begin(), request.excluded().end()};
  ask.any_reference = declared.any_reference();
  ask.awaits_check = ask.any_reference && request.awaits_check();
  ask.host = request.host();
  ask.device_uuid = request.device_uuid();
  ask.can_tune = !request.cannot_tune();
  ask.context = request.context();
  ask.provisional = request.provisional();
  ask.in_graph = request.in_graph();
  if (request.has_least_confidence()) ask.least_confidence = request.least_confidence();
  if (!(ask.least_confidence >= 0)) return Invalid("the least confidence must be 0 or more");
  if (request.has_search()) KJ_RETURN_IF_ERROR(ReadSearch(request, ask));
  ask.handed_on = request.handed_on();
  ask.is_repeat = request.is_repeat();
  ask.within_lease = request.within_lease();
  if (!ask.job.name.empty()) ask.agreed = request.agreed();
  const auto& outlived = request.outlived().variants();
  if (outlived.size() > 2) return Invalid("an outlived lease names at most two variants");
  ask.outlived_lease = request.outlived().fence();
  ask.outlived_store_fence = request.outlived().store_fence();
  ask.outlived_variants = {outlived.begin(), outlived.end()};
  return request.has_episode() ? ReadEpisode(request.episode(), ask) : absl::OkStatus();
}

absl::StatusOr<Ask> ReadAsk(const v1::ChooseRequest& request) {
  constexpr double kDefaultWait = 300;
  KJ_ASSIGN_OR_RETURN(CheckedProblem problem, FromProto(request.problem()));
  Ask ask{.problem = std::move(problem), .spelling = request.problem().line()};
  KJ_ASSIGN_OR_RETURN(ask.constraints, FromProto(request.constraints()));
  KJ_ASSIGN_OR_RETURN(ask.job, JobFromProto(request.constraints()));
  const double wait = request.has_wait_seconds() ? request.wait_seconds() : kDefaultWait;
  KJ_ASSIGN_OR_RETURN(ask.wait, DurationFromProto("the wait", wait));
  KJ_RETURN_IF_ERROR(request.has_declaration()
                         ? ReadDeclaration(request, ask)
                         : CheckSameMachine(ask.constraints, request.machine_id()));
  return ask;
}

class ChooseStream final : public EventStream<v1::ChooseEvent, ChooseStream>, public Chooser {
 public:
  ChooseStream(Daemon& daemon, CallMetrics* metrics, bool for_run)
      : daemon_(daemon), metrics_(metrics), for_run_(for_run) {}

  bool abandoned() const override { return ended_; }

  void OnWaiting() override {
    v1::ChooseEvent event;
    event.mutable_waiting();
    SendIfIdle(std::move(event));
  }

  void OnLease(const LeaseOrder& order) override {
    v1::ChooseEvent event;
    v1::Lease* lease = event.mutable_lease();
    lease->set_fence(order.fence);
    lease->set_store_fence(order.store_fence);
    lease->set_reference(order.reference);
    lease->mutable_entrants()->Add(order.entrants.begin(), order.entrants.end());
    lease->set_anchor(order.anchor);
    lease->mutable_rechecks()->Add(order.rechecks.begin(), order.rechecks.end());
    lease->mutable_witnesses()->Add(order.witnesses.begin(), order.witnesses.end());
    lease->set_check_only(order.check_only);
    lease->set_retake(order.retake);
    lease->set_is_batch(order.is_batch);
    if (order.seconds_left) lease->set_seconds_left(*order.seconds_left);
    lease->set_after_loss(order.after_loss);
    if (order.is_batch || !order.jury.members.empty()) {
      v1::Jury* jury = lease->mutable_jury();
      jury->mutable_members()->Add(order.jury.members.begin(), order.jury.members.end());
      jury->set_is_whole(order.jury.is_whole);
      jury->set_is_due(order.jury.is_due);
    }
    Send(std::move(event));
  }

  void OnChosen(const absl::StatusOr<Chosen>& answer) override {
    std::unique_lock lock(mutex_);  // The metrics last only as long as calls do.
    if (!answer.ok()) EndLocked(answer.status());
    if (ended_) return;
    if (metrics_ != nullptr) metrics_->CountPick(answer->list.candidates[0].evidence);
    if (!for_run_) daemon_.demand().CountPick(*answer, answer->list.candidates[0]);
    lock.unlock();
    v1::ChooseEvent event;
    ToProto(*answer, daemon_, event.mutable_chosen());
    event.set_is_jobs_pick(answer->is_jobs_pick);
    event.set_replacement(answer->replacement);
    Send(std::move(event), [this] { End(absl::OkStatus()); });
  }

  void OnDone() override {
    daemon_.coordinator().Leave(shared_from_this());
    SharedStream::OnDone();
  }

 private:
  Daemon& daemon_;
  CallMetrics* metrics_;
  bool for_run_;
};

}  // namespace

grpc::ServerWriteReactor<v1::ChooseEvent>* OpenChooseStream(Daemon& daemon, CallMetrics* metrics,
                                                            const v1::ChooseRequest& request) {
  const auto stream = ChooseStream::Create(daemon, metrics, request.for_run());
  if (absl::StatusOr<Ask> ask = ReadAsk(request); ask.ok()) {
    daemon.coordinator().Choose(*std::move(ask), stream);
  } else {
    stream->End(ask.status());
  }
  return stream.get();
}

}  // namespace kjudge
