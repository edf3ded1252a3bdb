#include "client/buffers/buffer_channel.h"
#include "client/buffers/buffers.h"
#include "client/buffers/copied_run.h"
#include "client/client.h"
#include "client/picks/picker.h"
#include "proto/convert_sharing.h"

namespace kjudge {
namespace {

// What either of the messages that start a run says.
struct RunStart {
  template <typename Message>
  void Fill(Message& message) const {
    ToProto(query.problem(), message.mutable_problem());
    ToProto(query.constraints(), message.mutable_constraints());
    ToProto(job, message.mutable_constraints());
    message.set_kernel(options.kernel);
    if (options.impl_id) ToProto(*options.impl_id, message.mutable_impl_id());
    if (locked != nullptr) ToProto(*locked, message.mutable_locked());
  }

  const Query& query;
  JobEpoch job;
  const RunOptions& options;
  const JobPick* locked = nullptr;
};

// Sends the run under the client's job or lock file.
absl::StatusOr<Candidate> RunAsAgreed(
    const Client& client, const Query& query, const RunOptions& options,
    absl::FunctionRef<absl::StatusOr<Candidate>(const RunStart&)> send) {
  RunStart start{query, client.picker().job(), options};
  const LockFile* lock = client.picker().lock();
  if (options.impl_id || !options.kernel.empty()) return send(start);
  if (lock == nullptr) {
    // The daemon runs the job's pick, once that is stored. With none, it may have the reference.
    absl::Status picked =
        start.job.name.empty() ? absl::OkStatus() : client.picker().StorePickForRun(query);
    if (!picked.ok() && !absl::IsNotFound(picked)) return picked;
    return send(start);
  }
  KJ_ASSIGN_OR_RETURN(
      const std::vector<const JobPick*> picks,
      lock->Find(query.problem(), query.constraints().requirements, start.job.epoch, ""));
  // Only the daemon knows which of them is for its hardware.
  absl::StatusOr<Candidate> ran;
  for (const JobPick* pick : picks) {
    start.locked = pick;
    ran = send(start);
    if (!absl::IsFailedPrecondition(ran.status())) break;
  }
  return ran;
}

}  // namespace

absl::StatusOr<Candidate> Client::Run(const Query& query, std::span<const InputBuffer> inputs,
                                      OutputBuffer output, const RunOptions& options) const {
  KJ_RETURN_IF_ERROR(CheckBuffers(query.problem(), inputs, output));
  return RunAsAgreed(*this, query, options, [&](const RunStart& start) {
    v1::BufferRequest request;
    start.Fill(*request.mutable_run());
    const OutputBuffer written = output.first(DenseBytes(query.problem().output()));
    if (auto ran = buffers_->Run(request, inputs, written, options.timeout)) return *std::move(ran);
    v1::RunRequest::Start copied;
    start.Fill(copied);
    return RunByCopying(*connection_, query.problem(), std::move(copied), inputs, output,
                        options.timeout);
  });
}

absl::StatusOr<Candidate> Client::Run(const Query& query,
                                      std::span<const DeviceBuffer* const> inputs,
                                      DeviceBuffer& output, const RunOptions& options) const {
  // The daemon would do the same, but a job's pick must be stored for the same hardware.
  Constraints constraints = query.constraints();
  if (constraints.placements.empty()) constraints.placements = {{.device = output.device()}};
  KJ_ASSIGN_OR_RETURN(const Query placed, Query::From(query.problem(), std::move(constraints)));
  return RunAsAgreed(*this, placed, options, [&](const RunStart& start) {
    v1::BufferRequest request;
    start.Fill(*request.mutable_run());
    return buffers_->Run(request, inputs, output, options.timeout);
  });
}

}  // namespace kjudge
