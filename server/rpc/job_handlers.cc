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

absl::StatusOr<std::vector<v1::GetJobResponse>> JobInParts(Daemon& daemon,
                                                           const std::string& name) {
  constexpr size_t kPartBytes = 1 << 20;
  const Ledger::View view = daemon.ledger().Read();
  KJ_ASSIGN_OR_RETURN(const JobEntry* entry, FindJob(view.index, name));
  std::vector<v1::GetJobResponse> parts(1);
  SummariseJob(*entry, parts[0].mutable_job());
  size_t bytes = 0;
  const auto part = [&] {
    if (bytes >= kPartBytes) parts.emplace_back();
    if (bytes >= kPartBytes) bytes = 0;
    return parts.back().mutable_job();
  };
  for (const auto& [key, pick] : entry->picks) {
    v1::JobPick* message = part()->add_picks();
    ToProto(pick, message);
    message->set_ruled_out(WhyRuledOut(pick, view.index.standings(), daemon.dispatcher().host()));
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

void StartEndLease(Daemon& daemon, const v1::EndLeaseRequest& request,
                   const Coordinator::Done& done) {
  std::vector<VariantResult> results;
  for (const v1::EndLeaseRequest::Result& message : request.results()) {
    absl::StatusOr<VariantResult> result = FromProto(message);
    if (!result.ok()) {
      done(result.status());
      return;
    }
    results.push_back(*std::move(result));
  }
  daemon.coordinator().EndLease(request.fence(), std::move(results), done);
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
