#include "client/client.h"

#include "absl/strings/escaping.h"
#include "client/buffers/buffer_channel.h"
#include "client/picks/picker.h"
#include "client/transport/connection.h"
#include "kernels/base/host.h"
#include "kernels/base/limits.h"
#include "proto/convert_sharing.h"

namespace kjudge {
namespace {

template <typename Request>
Request RequestFor(std::span<const CheckedProblem> problems, const Constraints& constraints,
                   const JobEpoch& job) {
  Request request;
  for (const CheckedProblem& problem : problems) ToProto(problem, request.add_problems());
  ToProto(constraints, request.mutable_constraints());
  ToProto(job, request.mutable_constraints());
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
  results.push_back({std::move(list), event.result().timed(), event.result().not_stored()});
  if (options.on_result) options.on_result(results.size() - 1, results.back());
  return absl::OkStatus();
}

}  // namespace

Client::Client(std::shared_ptr<Connection> connection, std::shared_ptr<Picker> picker)
    : connection_(std::move(connection)),
      picker_(std::move(picker)),
      buffers_(std::make_shared<BufferChannel>(connection_)) {}

absl::StatusOr<Client> Client::Connect(const ClientOptions& options) {
  KJ_ASSIGN_OR_RETURN(const std::shared_ptr<Connection> connection, Connection::Open(options));
  KJ_ASSIGN_OR_RETURN(std::shared_ptr<Picker> picker, Picker::Create(connection, options));
  return Client(connection, std::move(picker));
}

absl::StatusOr<std::shared_ptr<const RankedList>> Client::Pick(const Query& query) const {
  if (PickCache::List list = picker_->cache().FindFresh(picker_->KeyOf(query))) return list;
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
        problems.subspan(first, std::min(kProblemsPerCall, problems.size() - first)), complete,
        picker_->job());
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
    auto request = RequestFor<v1::TuneRequest>(part, complete, picker_->job());
    request.set_force(options.force);
    request.set_machine_id(MachineId());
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

absl::StatusOr<DeviceBuffer> Client::Allocate(const std::string& device, int64_t bytes) const {
  return buffers_->Allocate(device, bytes);
}

absl::StatusOr<SharedBuffer> Client::Allocate(int64_t bytes) const {
  KJ_ASSIGN_OR_RETURN(const std::span<std::byte> memory, buffers_->Allocate(bytes));
  return SharedBuffer(memory, buffers_);
}

void Client::SetEpoch(uint64_t epoch) const { picker_->SetEpoch(epoch); }

absl::StatusOr<DaemonStatus> Client::Status() const {
  KJ_ASSIGN_OR_RETURN(const v1::GetStatusResponse status,
                      connection_->Call(&Connection::Stub::GetStatus, v1::GetStatusRequest()));
  return DaemonStatus{.server = connection_->address().ToString(),
                      .measurements = status.measurements(),
                      .store = status.store(),
                      .store_revision = status.store_revision(),
                      .unstored = status.unstored(),
                      .store_error = status.store_error()};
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
