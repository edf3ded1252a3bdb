#pragma once

#include <chrono>
#include <functional>

#include "kjudge/v1/dispatch.pb.h"
#include "server/access/caller.h"
#include "server/daemon/daemon.h"

namespace kjudge {

// The unary calls: each converts its request, calls the daemon, and converts the answer.

void ToProto(const Answer& answer, const Daemon& daemon, v1::RankResponse* message);

// Keeps a caller on another machine from being answered from the daemon's hardware unawares.
absl::Status CheckSameMachine(const Constraints& constraints, const std::string& machine_id);

absl::StatusOr<std::chrono::nanoseconds> DurationFromProto(absl::string_view what, double seconds);

// These read memory only.
absl::Status Handle(Daemon& daemon, const v1::ListJobsRequest& request,
                    v1::ListJobsResponse& response);
// Sets `pick` if the answer is one that telemetry counts.
absl::Status Handle(Daemon& daemon, const v1::RankRequest& request, v1::RankResponse& response,
                    std::optional<Answer>& pick);
absl::Status Handle(Daemon& daemon, const v1::CountPicksRequest& request,
                    v1::CountPicksResponse& response);
absl::Status Handle(Daemon& daemon, const v1::RankBatchRequest& request,
                    v1::RankBatchResponse& response);
absl::Status Handle(Daemon& daemon, const v1::SupportsRequest& request,
                    v1::SupportsResponse& response);
absl::Status Handle(Daemon& daemon, const v1::PlanRequest& request, v1::PlanResponse& response);
absl::Status Handle(Daemon& daemon, const v1::GetStatusRequest& request,
                    v1::GetStatusResponse& response);
absl::Status Handle(Daemon& daemon, const v1::ListDevicesRequest& request,
                    v1::ListDevicesResponse& response);
absl::Status Handle(Daemon& daemon, const v1::ListKernelsRequest& request,
                    v1::ListKernelsResponse& response);
absl::Status Handle(Daemon& daemon, const v1::EchoRequest& request, v1::EchoResponse& response);

// These return the changes to store before the call is answered.
using Changes = absl::StatusOr<std::vector<Change>>;
Changes ChangesFor(Daemon& daemon, const Caller& caller, const v1::AddCatalogueRequest& request,
                   v1::AddCatalogueResponse& response);
Changes ChangesFor(Daemon& daemon, const Caller& caller, const v1::ReportRequest& request,
                   v1::ReportResponse& response);
Changes ChangesFor(Daemon& daemon, const Caller& caller, const v1::SetPinRequest& request,
                   v1::Acknowledgement& response);
Changes ChangesFor(Daemon& daemon, const Caller& caller, const v1::SetBanRequest& request,
                   v1::Acknowledgement& response);

void StartRepick(Daemon& daemon, const v1::RepickRequest& request, v1::RepickResponse& response,
                 const Coordinator::Done& done);
void StartEndLease(Daemon& daemon, const v1::EndLeaseRequest& request,
                   v1::EndLeaseResponse& response, const Coordinator::Done& done);

// Calls `done` later, unless it returns an error.
absl::Status StartCheck(Daemon& daemon, const v1::CheckRequest& request,
                        v1::CheckResponse& response,
                        const std::function<void(const absl::Status&)>& done);

}  // namespace kjudge
