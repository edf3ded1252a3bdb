#include "kernels/base/limits.h"
#include "kernels/base/text.h"
#include "proto/convert_sharing.h"
#include "server/rpc/handlers.h"

namespace kjudge {
namespace {

static_assert(v1::PlanRequest::FUSION_RELAXED == static_cast<int>(Fusion::kRelaxed) &&
              v1::PlanRequest::Fusion_MAX == static_cast<int>(Fusion::kOff));

void WritePlan(const GraphPlan& plan, v1::PlanResponse& response) {
  for (const PlannedNode& node : plan.nodes) {
    v1::PlanResponse::Node* message = response.add_nodes();
    message->set_value(node.value);
    message->set_line(node.line);
    for (const std::string& input : node.inputs) message->add_inputs(input);
    ToProto(node.list, message->mutable_list());
    message->set_dtype(static_cast<v1::DType>(node.dtype));
    message->set_written_dtype(static_cast<v1::DType>(node.written_dtype));
  }
  for (const DroppedCast& cast : plan.dropped) {
    v1::PlanResponse::DroppedCast* message = response.add_dropped();
    message->set_value(cast.value);
    message->set_line(cast.line);
    message->set_reason(cast.reason);
  }
}

}  // namespace

absl::Status Handle(Daemon& daemon, const v1::PlanRequest& request, v1::PlanResponse& response) {
  if (!v1::PlanRequest::Fusion_IsValid(request.fusion()))
    return Invalid("unknown fusion number ", request.fusion());
  KJ_ASSIGN_OR_RETURN(const Graph graph, ParseGraph(request.graph(), "graph"));
  KJ_ASSIGN_OR_RETURN(const Constraints constraints, FromProto(request.constraints()));
  KJ_ASSIGN_OR_RETURN(const JobEpoch job, JobFromProto(request.constraints()));
  KJ_RETURN_IF_ERROR(CheckSameMachine(constraints, request.machine_id()));
  // The alternatives are queued for tuning too, so that later plans compare measurements.
  const auto queue_tuning = [&daemon](const Answer& answer) {
    daemon.demand().QueueTuning(answer);
  };
  KJ_ASSIGN_OR_RETURN(const GraphPlan plan,
                      daemon.dispatcher().Plan(graph, static_cast<Fusion>(request.fusion()),
                                               constraints, job, queue_tuning));
  WritePlan(plan, response);
  if (response.ByteSizeLong() <= kMaxMessageBytes) return absl::OkStatus();
  return Invalid("the answer is above the limit of ", FormatBytes(kMaxMessageBytes),
                 "; split the graph, or name fewer devices");
}

}  // namespace kjudge
