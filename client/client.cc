#include "client/client.h"

#include <cstring>

#include "absl/strings/escaping.h"
#include "client/buffers.h"
#include "client/connection.h"
#include "client/picker.h"
#include "kernels/core/host.h"
#include "kernels/core/limits.h"
#include "proto/convert.h"

namespace kjudge {
namespace {

template <typename Request>
Request RequestFor(std::span<const CheckedProblem> problems, const Constraints& constraints) {
  Request request;
  for (const CheckedProblem& problem : problems) ToProto(problem, request.add_problems());
  ToProto(constraints, request.mutable_constraints());
  return request;
}

absl::Status TakeTuneEvent(const v1::TuneEvent& event, const TuneOptions& options, PickCache& cache,
                           std::vector<TuneResult>& results) {
  if (event.has_progress() && options.on_progress)
    options.on_progress(results.size(), event.progress().kernel());
  if (!event.has_result()) return absl::OkStatus();
  const v1::RankResponse& ranked = event.result().ranked();
  // The watch will say so too, but perhaps not before this caller's next pick.
  cache.Invalidate({ranked.revision().instance(), ranked.revision().count()}, ranked.watch_key());
  KJ_ASSIGN_OR_RETURN(RankedList list, FromProto(ranked.list()));
  results.push_back({std::move(list), event.result().timed()});
  if (options.on_result) options.on_result(results.size() - 1, results.back());
  return absl::OkStatus();
}

using RunCall = grpc::ClientReaderWriter<v1::RunRequest, v1::RunResponse>;

// Stops early if the daemon has refused; the call's status then says why.
void Upload(RunCall& call, const Query& query, std::span<const InputBuffer> inputs,
            const std::string& kernel) {
  constexpr size_t kChunkBytes = 1 << 20;
  v1::RunRequest request;
  v1::RunRequest::Start* start = request.mutable_start();
  ToProto(query.problem(), start->mutable_problem());
  ToProto(query.constraints(), start->mutable_constraints());
  start->set_kernel(kernel);
  for (const Operand& input : query.problem().inputs()) start->add_buffer_bytes(BufferBytes(input));
  bool open = call.Write(request);
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (InputBuffer rest = inputs[i].first(BufferBytes(query.problem().inputs()[i]));
         open && !rest.empty();) {
      const size_t count = std::min(rest.size(), kChunkBytes);
      request.mutable_chunk()->assign(reinterpret_cast<const char*>(rest.data()), count);
      open = call.Write(request);
      rest = rest.subspan(count);
    }
  }
  call.WritesDone();
}

absl::StatusOr<Candidate> Download(RunCall& call, OutputBuffer output) {
  absl::StatusOr<Candidate> ran = absl::InternalError("the daemon sent no result");
  bool fits = true;
  for (v1::RunResponse response; call.Read(&response);) {
    if (response.has_result()) ran = FromProto(response.result().kernel());
    const std::string& chunk = response.chunk();
    fits &= chunk.size() <= output.size();
    if (!fits || chunk.empty()) continue;
    std::memcpy(output.data(), chunk.data(), chunk.size());
    output = output.subspan(chunk.size());
  }
  if (!fits || !output.empty())
    return absl::InternalError("the daemon sent an output of the wrong size");
  return ran;
}

}  // namespace

absl::StatusOr<Client> Client::Connect(const ClientOptions& options) {
  KJ_ASSIGN_OR_RETURN(const std::shared_ptr<Connection> connection, Connection::Open(options));
  return Client(connection, std::make_shared<Picker>(connection, options.cache_capacity));
}

absl::StatusOr<std::shared_ptr<const RankedList>> Client::Pick(const Query& query) const {
  if (PickCache::List list = picker_->cache().FindFresh(query.key())) return list;
  return picker_->Fetch(query);
}

absl::StatusOr<std::vector<RankedList>> Client::Rank(std::span<const CheckedProblem> problems,
                                                     const Constraints& constraints,
                                                     Detail detail) const {
  // Well under the limit, so that replies with every rejection stay small.
  constexpr size_t kProblemsPerCall = 1000;
  KJ_ASSIGN_OR_RETURN(const Constraints complete, WithDefaults(constraints));
  std::vector<RankedList> lists;
  for (size_t first = 0; first < problems.size(); first += kProblemsPerCall) {
    auto request = RequestFor<v1::RankBatchRequest>(
        problems.subspan(first, std::min(kProblemsPerCall, problems.size() - first)), complete);
    request.set_detail(static_cast<v1::Detail>(detail));
    request.set_machine_id(MachineId());
    KJ_ASSIGN_OR_RETURN(const v1::RankBatchResponse response,
                        connection_->Call(&Connection::Stub::RankBatch, request));
    for (const v1::RankResponse& result : response.results()) {
      KJ_ASSIGN_OR_RETURN(lists.emplace_back(), FromProto(result.list()));
    }
  }
  return lists;
}

absl::StatusOr<std::vector<TuneResult>> Client::Tune(std::span<const CheckedProblem> problems,
                                                     const Constraints& constraints,
                                                     const TuneOptions& options) const {
  KJ_ASSIGN_OR_RETURN(const Constraints complete, WithDefaults(constraints));
  if (options.budget && !(options.budget->count() > 0))
    return Invalid("the budget must be above 0 seconds, got ", options.budget->count());
  std::vector<TuneResult> results;
  for (size_t first = 0; first < problems.size(); first += kMaxProblemsPerCall) {
    const auto part =
        problems.subspan(first, std::min(kMaxProblemsPerCall, problems.size() - first));
    auto request = RequestFor<v1::TuneRequest>(part, complete);
    request.set_force(options.force);
    if (options.budget)
      request.set_budget_seconds(options.budget->count() * static_cast<double>(part.size()) /
                                 static_cast<double>(problems.size()));
    grpc::ClientContext context;
    KJ_RETURN_IF_ERROR(connection_->BeginStream(context, options.timeout));
    const std::stop_callback cancel(options.stop, [&context] { context.TryCancel(); });
    const auto stream = connection_->stub().Tune(&context, request);
    absl::Status taken;
    for (v1::TuneEvent event; stream->Read(&event);)
      taken.Update(TakeTuneEvent(event, options, picker_->cache(), results));
    KJ_RETURN_IF_ERROR(connection_->Outcome(stream->Finish()));
    KJ_RETURN_IF_ERROR(taken);
  }
  return results;
}

absl::StatusOr<Candidate> Client::Run(const Query& query, std::span<const InputBuffer> inputs,
                                      OutputBuffer output, const RunOptions& options) const {
  KJ_RETURN_IF_ERROR(CheckBuffers(query.problem(), inputs, output));
  grpc::ClientContext context;
  KJ_RETURN_IF_ERROR(connection_->BeginStream(context, options.timeout));
  const auto call = connection_->stub().Run(&context);
  Upload(*call, query, inputs, options.kernel);
  absl::StatusOr<Candidate> ran =
      Download(*call, output.first(DenseBytes(query.problem().output())));
  KJ_RETURN_IF_ERROR(connection_->Outcome(call->Finish()));
  return ran;
}

absl::StatusOr<bool> Client::Supports(absl::string_view op, const DTypes& dtypes) const {
  v1::SupportsRequest request;
  request.set_op(absl::CHexEscape(op));  // Protobuf refuses text that is not UTF-8.
  for (const DType dtype : dtypes) request.add_dtypes(static_cast<v1::DType>(dtype));
  KJ_ASSIGN_OR_RETURN(const v1::SupportsResponse response,
                      connection_->Call(&Connection::Stub::Supports, request));
  return response.supported();
}

}  // namespace kjudge
