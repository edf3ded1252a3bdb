#include <unistd.h>

#include <algorithm>

#include "kernels/core/host.h"
#include "kernels/core/limits.h"
#include "proto/convert.h"
#include "proto/rank_reply.h"
#include "server/rpc/handlers.h"

namespace kjudge {
namespace {

// The parts that Rank and RankBatch share.
template <typename Request>
absl::StatusOr<std::pair<Constraints, RankOptions>> ReadQuestion(const Request& request) {
  KJ_ASSIGN_OR_RETURN(Constraints constraints, FromProto(request.constraints()));
  KJ_ASSIGN_OR_RETURN(const Detail detail, DetailFromProto(request.detail()));
  if (constraints.placements.empty() && !request.machine_id().empty() &&
      request.machine_id() != MachineId()) {
    return absl::FailedPreconditionError(
        "this client is on another machine than the daemon; name its own device class "
        "(--device-class), or a device of the daemon's to run on (--on)");
  }
  return std::pair(std::move(constraints),
                   RankOptions{.detail = detail, .note_demand = detail != Detail::kExplained});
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

void ToProto(const Answer& answer, const Daemon& daemon, v1::RankResponse* message) {
  ToProto(answer.list, message->mutable_list());
  message->mutable_revision()->set_instance(daemon.instance());
  message->mutable_revision()->set_count(answer.generation);
  message->set_watch_key(answer.watch_key);
}

absl::StatusOr<std::string> EncodedRanking(Daemon& daemon, const v1::RankRequest& request) {
  KJ_ASSIGN_OR_RETURN(const CheckedProblem problem, FromProto(request.problem()));
  KJ_ASSIGN_OR_RETURN(const auto question, ReadQuestion(request));
  KJ_ASSIGN_OR_RETURN(const Answer answer,
                      daemon.dispatcher().Rank(problem, question.first, question.second));
  if (answer.list.candidates.empty()) return absl::NotFoundError(answer.list.no_kernel);
  if (question.second.detail == Detail::kRetained) {
    return EncodeRetainedReply(answer.list,
                               {daemon.instance(), answer.generation, answer.watch_key});
  }
  v1::RankResponse response;
  ToProto(answer, daemon, &response);
  return response.SerializeAsString();
}

absl::Status Handle(Daemon& daemon, const v1::RankBatchRequest& request,
                    v1::RankBatchResponse& response) {
  KJ_ASSIGN_OR_RETURN(const std::vector<CheckedProblem> problems, FromProto(request.problems()));
  KJ_ASSIGN_OR_RETURN(const auto question, ReadQuestion(request));
  size_t reply_bytes = 0;
  for (const CheckedProblem& problem : problems) {
    KJ_ASSIGN_OR_RETURN(const Answer answer,
                        daemon.dispatcher().Rank(problem, question.first, question.second));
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
  response.set_tuning_runs(daemon.tuner().runs());
  response.set_reserved_bytes(daemon.memory().reserved());
  response.set_max_memory_bytes(daemon.memory().limit());
  response.set_store_error(std::string(daemon.ledger().health().message()));
  return absl::OkStatus();
}

absl::Status Handle(Daemon& daemon, const v1::ListDevicesRequest& request,
                    v1::ListDevicesResponse& response) {
  for (const auto& own : daemon.devices()) {
    v1::ListDevicesResponse::Device* device = AddDevice(*own->catalogue(), response);
    device->set_device(own->name());
    device->set_uuid(own->uuid());
  }
  if (!request.all()) return absl::OkStatus();
  const Ledger::View view = daemon.ledger().Read();
  for (const auto& [name, of_class] : view.index.classes()) {
    const bool listed = std::ranges::count(response.devices(), name,
                                           &v1::ListDevicesResponse::Device::class_name) > 0;
    if (!listed && !of_class.catalogues.empty())
      AddDevice(*of_class.catalogues[0].catalogue, response);
  }
  return absl::OkStatus();
}

absl::Status Handle(Daemon& daemon, const v1::ListKernelsRequest& request,
                    v1::ListKernelsResponse& response) {
  const OpDefinition* op = nullptr;
  if (!request.op().empty()) {
    KJ_ASSIGN_OR_RETURN(op, FindOp(request.op()));
  }
  v1::Constraints message;
  *message.mutable_placements() = request.placements();
  KJ_ASSIGN_OR_RETURN(const Constraints constraints, FromProto(message));
  const Ledger::View view = daemon.ledger().Read();
  const Standings& standings = view.index.standings();
  KJ_ASSIGN_OR_RETURN(const Targets targets,
                      ResolvePlacements(constraints.placements, daemon.devices(), view.index));
  for (const Target& target : targets) {
    const Catalogue& catalogue = *target.catalogue;
    for (const KernelInfo& kernel :
         op == nullptr ? std::span(catalogue.kernels()) : catalogue.KernelsFor(op->name)) {
      v1::ListKernelsResponse::Entry* entry = response.add_kernels();
      ToProto(kernel, entry->mutable_kernel());
      entry->set_device(target.name);
      entry->set_verified(standings.IsChecked(kernel.id, catalogue.class_name()));
      entry->set_banned(standings.IsBanned(kernel.id.op, kernel.name));
      if (const std::string* reason = standings.QuarantineOf(kernel.id, daemon.dispatcher().host()))
        entry->set_quarantine(*reason);
    }
  }
  return absl::OkStatus();
}

absl::Status Handle(Daemon& /*daemon*/, const v1::EchoRequest& request,
                    v1::EchoResponse& response) {
  constexpr int kLongest = 1 << 20;
  if (request.reply_bytes() < 0 || request.reply_bytes() > kLongest) {
    return Invalid("reply_bytes must be from 0 to the limit of ", kLongest);
  }
  response.mutable_payload()->resize(request.reply_bytes());
  return absl::OkStatus();
}

}  // namespace kjudge
