#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "kernels/base/checked_math.h"
#include "kernels/base/host.h"
#include "kernels/base/limits.h"
#include "kernels/core/ops/external.h"
#include "proto/convert.h"
#include "proto/convert_sharing.h"
#include "proto/parse_cost.h"
#include "server/dispatch/declared_targets.h"
#include "server/rpc/handlers.h"

namespace kjudge {
namespace {

// The parts that Rank and RankBatch share.
struct Question {
  template <typename Request>
  absl::Status Read(const Request& request) {
    KJ_ASSIGN_OR_RETURN(constraints, FromProto(request.constraints()));
    KJ_ASSIGN_OR_RETURN(job, JobFromProto(request.constraints()));
    KJ_ASSIGN_OR_RETURN(detail, DetailFromProto(request.detail()));
    same_machine = CheckSameMachine(constraints, request.machine_id());
    return absl::OkStatus();
  }

  absl::StatusOr<Answer> About(const CheckedProblem& problem, Daemon& daemon) const {
    // An external op is never answered from the daemon's hardware.
    if (!problem.external()) KJ_RETURN_IF_ERROR(same_machine);
    const Dispatcher& dispatcher = daemon.dispatcher();
    const bool explains = detail == Detail::kExplained;
    absl::StatusOr<Answer> answer = explains ? dispatcher.Explain(problem, constraints, job)
                                             : dispatcher.Rank(problem, constraints, job, detail);
    if (answer.ok() && !explains) daemon.demand().QueueTuning(*answer);
    return answer;
  }

  // A job's picks are given by Choose, and here they are only shown.
  bool IsForAPick() const { return detail != Detail::kExplained && job.name.empty(); }

  Constraints constraints;
  JobEpoch job;
  Detail detail = Detail::kRetained;
  absl::Status same_machine;
};

void AddKernel(const KernelInfo& kernel, const std::string& device, const Standings& standings,
               const std::string* quarantine, v1::ListKernelsResponse::Entry* entry) {
  ToProto(kernel, entry->mutable_kernel());
  entry->set_device(device);
  entry->set_banned(standings.IsBanned(kernel.id.op, kernel.name));
  if (quarantine != nullptr) entry->set_quarantine(*quarantine);
}

absl::Status ListVariants(const std::string& op, const Constraints& constraints, const Index& index,
                          v1::ListKernelsResponse& response) {
  KJ_ASSIGN_OR_RETURN(const auto declarations,
                      CurrentDeclarations(op, constraints.placements, index));
  if (declarations.empty()) {
    return Error(absl::StatusCode::kNotFound, "no client has declared the external op ", op);
  }
  for (const StoredDeclaration* stored : declarations) {
    for (const KernelInfo& kernel : stored->catalogue->kernels()) {
      AddKernel(kernel, kernel.id.backend, index.standings(),
                index.standings().AnyQuarantineOf(kernel.id), response.add_kernels());
    }
  }
  return absl::OkStatus();
}

v1::ListDevicesResponse::Device* AddDevice(const Catalogue& catalogue,
                                           v1::ListDevicesResponse& response) {
  v1::ListDevicesResponse::Device* device = response.add_devices();
  device->set_class_name(catalogue.class_name());
  ToProto(catalogue.device_class(), device->mutable_device_class());
  ToProto(catalogue.rates(), device->mutable_rates());
  device->set_kernels(std::ssize(catalogue.kernels()));
  return device;
}

}  // namespace

absl::Status CheckSameMachine(const Constraints& constraints, const std::string& machine_id) {
  if (!constraints.placements.empty() || machine_id.empty() || machine_id == MachineId())
    return absl::OkStatus();
  return absl::FailedPreconditionError(
      "this client is on another machine than the daemon; name its own device class "
      "(--device-class), or a device of the daemon's to run on (--on)");
}

absl::StatusOr<std::chrono::nanoseconds> DurationFromProto(absl::string_view what, double seconds) {
  constexpr double kLongest = 1e7;
  if (!(seconds >= 0)) return Invalid(what, " must be 0 or more seconds, got ", seconds);
  return std::chrono::nanoseconds(SaturatingRound(std::ceil(std::min(seconds, kLongest) * 1e9)));
}

void ToProto(const Answer& answer, const Daemon& daemon, v1::RankResponse* message) {
  ToProto(answer.list, message->mutable_list());
  message->mutable_revision()->set_instance(daemon.instance());
  message->mutable_revision()->set_count(answer.generation);
  message->set_watch_key(answer.watch_key);
  message->set_neighbours_key(answer.neighbours_key);
}

absl::Status Handle(Daemon& daemon, const v1::RankRequest& request, v1::RankResponse& response,
                    std::optional<Answer>& pick) {
  KJ_ASSIGN_OR_RETURN(const CheckedProblem problem, FromProto(request.problem()));
  Question question;
  KJ_RETURN_IF_ERROR(question.Read(request));
  KJ_ASSIGN_OR_RETURN(Answer answer, question.About(problem, daemon));
  if (answer.list.candidates.empty()) return absl::NotFoundError(answer.list.no_kernel);
  ToProto(answer, daemon, &response);
  if (question.IsForAPick()) pick = std::move(answer);
  return absl::OkStatus();
}

absl::Status Handle(Daemon& daemon, const v1::CountPicksRequest& request,
                    v1::CountPicksResponse& /*response*/) {
  if (std::cmp_greater(request.counts().size(), kMaxProblemsPerCall)) {
    return Invalid(request.counts().size(), " counts are above the limit of ", kMaxProblemsPerCall,
                   " a call");
  }
  std::vector<CachedPick> picks;
  for (const v1::CountPicksRequest::Count& count : request.counts()) {
    if (count.calls() < 1) return Invalid("a count's calls must be 1 or more, got ", count.calls());
    KJ_ASSIGN_OR_RETURN(CheckedProblem problem, FromProto(count.problem()));
    KJ_ASSIGN_OR_RETURN(Constraints constraints, FromProto(count.constraints()));
    KJ_ASSIGN_OR_RETURN(Candidate pick, FromProto(count.pick()));
    picks.push_back({std::move(problem), std::move(constraints), std::move(pick),
                     count.device_class(), count.calls()});
  }
  for (int i = 0; const CachedPick& pick : picks) {
    daemon.demand().CountPick(pick);
    if (const std::string& job = request.counts(i++).constraints().job(); !job.empty()) {
      daemon.coordinator().meter().CountCalls(job, ProblemKey(pick.problem), pick.pick.impl_id,
                                              pick.calls);
    }
  }
  return absl::OkStatus();
}

absl::Status Handle(Daemon& daemon, const v1::RankBatchRequest& request,
                    v1::RankBatchResponse& response) {
  KJ_ASSIGN_OR_RETURN(const std::vector<CheckedProblem> problems, FromProto(request.problems()));
  Question question;
  KJ_RETURN_IF_ERROR(question.Read(request));
  size_t reply_bytes = 0;
  for (const CheckedProblem& problem : problems) {
    KJ_ASSIGN_OR_RETURN(const Answer answer, question.About(problem, daemon));
    if (question.IsForAPick() && !answer.list.candidates.empty())
      daemon.demand().CountPick(answer, answer.list.candidates[0]);
    v1::RankResponse* result = response.add_results();
    ToProto(answer, daemon, result);
    reply_bytes += result->ByteSizeLong();
    if (reply_bytes > kMaxMessageBytes)
      return Invalid("the answer is above the limit of ", FormatBytes(kMaxMessageBytes),
                     "; ask for fewer problems at once");
  }
  return absl::OkStatus();
}

absl::Status Handle(Daemon& daemon, const v1::SupportsRequest& request,
                    v1::SupportsResponse& response) {
  if (request.op().size() > kMaxNameBytes) return CheckName("the op's name", request.op());
  KJ_ASSIGN_OR_RETURN(const DTypes dtypes, DTypesFromProto(request.dtypes()));
  response.set_supported(daemon.dispatcher().Supports(request.op(), dtypes));
  return absl::OkStatus();
}

absl::Status Handle(Daemon& daemon, const v1::GetStatusRequest& /*request*/,
                    v1::GetStatusResponse& response) {
  response.set_version(KJUDGE_VERSION);
  response.set_host(daemon.dispatcher().host());
  response.set_pid(getpid());
  response.set_uptime_seconds(
      std::chrono::floor<std::chrono::seconds>(std::chrono::steady_clock::now() - daemon.started())
          .count());
  response.set_measurements(daemon.ledger().Read().index.measurement_count());
  response.set_queued(static_cast<int64_t>(daemon.demands().size()));
  response.set_tuning_runs(daemon.tuner().runs() + daemon.coordinator().runs());
  response.set_reserved_bytes(daemon.memory().reserved());
  response.set_max_memory_bytes(daemon.memory().limit());
  response.set_store_error(std::string(daemon.ledger().health().message()));
  response.set_store(daemon.store_name());
  response.set_store_revision(daemon.ledger().Read().index.revision());
  const Ledger::Progress progress = daemon.ledger().progress();
  response.set_unstored(static_cast<int64_t>(progress.unstored));
  response.set_only_in_memory(static_cast<int64_t>(progress.only_in_memory));
  return absl::OkStatus();
}

absl::Status Handle(Daemon& daemon, const v1::ListDevicesRequest& request,
                    v1::ListDevicesResponse& response) {
  for (const auto& own : daemon.devices()) {
    v1::ListDevicesResponse::Device* device = AddDevice(*own->catalogue(), response);
    device->set_device(own->name());
    device->set_uuid(own->uuid());
    if (!own->has_own_memory()) continue;
    device->mutable_rates()->set_transfer_latency_ns(own->link().transfer_latency_ns);
    device->mutable_rates()->set_transfer_bytes_per_ns(own->link().transfer_bytes_per_ns);
    device->set_memory_bytes(own->room().total_bytes);
    device->set_largest_buffer_bytes(
        std::min(own->room().largest_buffer_bytes, own->room().total_bytes));
    device->set_free_bytes(own->free_bytes());
  }
  for (const AbsentDevice& absent : daemon.devices().absent()) {
    v1::ListDevicesResponse::Absent* entry = response.add_absent();
    entry->set_name(absent.name);
    entry->set_reason(absent.reason);
  }
  if (!request.all()) return absl::OkStatus();
  const Ledger::View view = daemon.ledger().Read();
  for (const auto& [name, catalogue] : StoredClasses(view.index)) {
    if (std::ranges::count(response.devices(), name,
                           &v1::ListDevicesResponse::Device::class_name) == 0) {
      AddDevice(*catalogue, response);
    }
  }
  return absl::OkStatus();
}

absl::Status Handle(Daemon& daemon, const v1::ListKernelsRequest& request,
                    v1::ListKernelsResponse& response) {
  std::string op;
  if (!request.op().empty()) {
    KJ_ASSIGN_OR_RETURN(op, OwnOpName(request.op()));
  }
  v1::Constraints message;
  *message.mutable_placements() = request.placements();
  KJ_ASSIGN_OR_RETURN(const Constraints constraints, FromProto(message));
  const Ledger::View view = daemon.ledger().Read();
  if (IsExternalOp(op)) return ListVariants(op, constraints, view.index, response);
  const Standings& standings = view.index.standings();
  KJ_ASSIGN_OR_RETURN(const Targets targets,
                      ResolvePlacements(constraints.placements, daemon.devices(), view.index));
  for (const Target& target : targets) {
    const Catalogue& catalogue = *target.catalogue;
    for (const KernelInfo& kernel :
         op.empty() ? std::span(catalogue.kernels()) : catalogue.KernelsFor(op)) {
      v1::ListKernelsResponse::Entry* entry = response.add_kernels();
      AddKernel(kernel, target.name, standings,
                standings.QuarantineOf(kernel.id, daemon.dispatcher().host()), entry);
      entry->set_verified(standings.IsChecked(kernel.id, catalogue.class_name()));
    }
  }
  return absl::OkStatus();
}

absl::Status Handle(Daemon& /*daemon*/, const v1::EchoRequest& request,
                    v1::EchoResponse& response) {
  constexpr int kLongest = 1 << 20;
  KJ_RETURN_IF_ERROR(RefusalOf(request));
  if (request.reply_bytes() < 0 || request.reply_bytes() > kLongest) {
    return Invalid("reply_bytes must be from 0 to the limit of ", kLongest);
  }
  response.mutable_payload()->resize(request.reply_bytes());
  return absl::OkStatus();
}

}  // namespace kjudge
