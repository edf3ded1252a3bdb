#include "kernels/base/status.h"
#include "proto/convert_sharing.h"
#include "server/rpc/handlers.h"
#include "server/rpc/streams.h"
#include "server/sharing/job_rules.h"

namespace kjudge {
namespace {

void SummariseJob(const JobEntry& entry, v1::Job* message) {
  message->set_name(entry.job.name);
  message->set_threads(entry.job.threads);
  message->set_created_unix_seconds(entry.job.created_unix_seconds);
  message->set_used_unix_seconds(entry.job.used_unix_seconds);
  message->set_pick_count(std::ssize(entry.picks));
}

void DescribeJobPick(const JobPick& pick, const Index& index, const std::string& host,
                     v1::JobPick* message) {
  ToProto(pick, message);
  message->set_ruled_out(WhyRuledOut(pick, index.standings(), host));
  const std::string* wanted = WantedKernel(index, pick.job, pick.key);
  if (wanted != nullptr && *wanted != pick.name) message->set_replacement(*wanted);
}

void DescribeEpisode(const JobEpisode& episode, v1::JobEpisode* message) {
  message->set_id(episode.id);
  message->set_kind(static_cast<v1::JobEpisode::Kind>(episode.kind));
  message->set_name(episode.name);
  message->set_began_unix_seconds(episode.began_unix_seconds);
  message->set_ended_unix_seconds(episode.ended_unix_seconds);
  message->set_epoch(episode.epoch);
  message->set_problem(episode.problem);
  message->set_host(episode.host);
}

void DescribeTally(const JobTally& tally, v1::JobSummary* message) {
  message->set_tuned(tally.tuned);
  message->set_predicted(tally.predicted);
  message->set_reused(tally.reused);
  message->set_untuned(tally.untuned);
  message->set_refused(tally.refused);
  for (const JobTally::Refusal& refusal : tally.refusals) {
    v1::JobSummary::Refusal* added = message->add_refusals();
    added->set_problem(refusal.problem);
    added->set_name(refusal.name);
    added->set_reason(refusal.reason);
  }
  message->set_tuning_ns(tally.tuning_ns);
  message->set_waiting_ns(tally.waiting_ns);
  message->set_tuning_saved_ns(tally.tuning_saved_ns);
  message->set_kernel_saved_ns(tally.kernel_saved_ns);
}

absl::StatusOr<std::vector<v1::GetJobResponse>> JobInParts(Daemon& daemon,
                                                           const std::string& name) {
  constexpr size_t kPartBytes = 1 << 20;
  const Ledger::View view = daemon.ledger().Read();
  KJ_ASSIGN_OR_RETURN(const JobEntry* entry, FindJob(view.index, name));
  std::vector<v1::GetJobResponse> parts(1);
  SummariseJob(*entry, parts[0].mutable_job());
  DescribeTally(daemon.coordinator().meter().TotalOf(entry->job, view.index),
                parts[0].mutable_job()->mutable_summary());
  size_t bytes = 0;
  const auto part = [&] {
    if (bytes >= kPartBytes) parts.emplace_back();
    if (bytes >= kPartBytes) bytes = 0;
    return parts.back().mutable_job();
  };
  for (const auto& [key, pick] : entry->picks) {
    v1::JobPick* message = part()->add_picks();
    DescribeJobPick(pick, view.index, daemon.dispatcher().host(), message);
    bytes += message->ByteSizeLong();
  }
  for (const JobEpisode& episode : FactsOfJob<JobEpisode>(view.index, name)) {
    v1::JobEpisode* message = part()->add_episodes();
    DescribeEpisode(episode, message);
    bytes += message->ByteSizeLong();
  }
  for (const auto& [key, op] : entry->ops) {
    v1::JobVariants* message = part()->add_ops();
    message->set_epoch(op.epoch);
    message->set_op(op.op);
    ToProto(op.variants, message->mutable_variants());
    bytes += message->ByteSizeLong();
  }
  return parts;
}

class JobStream final : public EventStream<v1::GetJobResponse, JobStream> {
 public:
  void Begin(absl::StatusOr<std::vector<v1::GetJobResponse>> parts) {
    if (!parts.ok()) {
      End(parts.status());
      return;
    }
    for (size_t i = 0; i + 1 < parts->size(); ++i) Send(std::move((*parts)[i]));
    Send(std::move(parts->back()), [this] { End(absl::OkStatus()); });
  }
};

}  // namespace

absl::Status Handle(Daemon& daemon, const v1::ListJobsRequest& /*request*/,
                    v1::ListJobsResponse& response) {
  const Ledger::View view = daemon.ledger().Read();
  for (const auto& [name, entry] : view.index.sharing().jobs())
    SummariseJob(entry, response.add_jobs());
  return absl::OkStatus();
}

void StartRepick(Daemon& daemon, const v1::RepickRequest& request, v1::RepickResponse& response,
                 const Coordinator::Done& done) {
  absl::StatusOr<CheckedProblem> problem = FromProto(request.problem());
  if (!problem.ok()) {
    done(problem.status());
    return;
  }
  daemon.coordinator().Repick(
      {request.job(), *std::move(problem), request.kernel()},
      [&daemon, &response, done](const absl::StatusOr<std::vector<JobPick>>& picks) {
        for (const JobPick& pick : picks.value_or(std::vector<JobPick>())) {
          DescribeJobPick(pick, daemon.ledger().Read().index, daemon.dispatcher().host(),
                          response.add_picks());
        }
        done(picks.status());
      });
}

void StartEndLease(Daemon& daemon, const v1::EndLeaseRequest& request,
                   v1::EndLeaseResponse& response, const Coordinator::Done& done) {
  std::vector<VariantResult> results;
  for (const v1::EndLeaseRequest::Result& message : request.results()) {
    absl::StatusOr<VariantResult> result = FromProto(message);
    if (!result.ok()) {
      done(result.status());
      return;
    }
    results.push_back(*std::move(result));
  }
  daemon.coordinator().EndLease(request.fence(), std::move(results),
                                [&response, done](const absl::StatusOr<std::string>& not_stored) {
                                  response.set_not_stored(not_stored.value_or(""));
                                  done(not_stored.status());
                                });
}

grpc::ServerWriteReactor<v1::GetJobResponse>* OpenJobStream(Daemon& daemon, TaskPool& pool,
                                                            const v1::GetJobRequest& request) {
  const auto stream = JobStream::Create();
  const absl::Status queued = pool.Submit(
      [stream, &daemon, name = request.name()] { stream->Begin(JobInParts(daemon, name)); });
  if (!queued.ok()) stream->End(queued);
  return stream.get();
}

}  // namespace kjudge
