#include "client/client.h"
#include "client/picks/picker.h"
#include "client/transport/connection.h"
#include "kernels/base/host.h"
#include "kernels/core/graph.h"
#include "proto/convert_sharing.h"

namespace kjudge {
namespace {

absl::StatusOr<GraphPlan> ReadPlan(const v1::PlanResponse& response) {
  GraphPlan plan;
  for (const v1::PlanResponse::Node& message : response.nodes()) {
    PlannedNode node{.value = message.value(),
                     .line = message.line(),
                     .inputs = {message.inputs().begin(), message.inputs().end()}};
    KJ_ASSIGN_OR_RETURN(node.list, FromProto(message.list()));
    KJ_ASSIGN_OR_RETURN(node.dtype, DTypeFromProto(message.dtype()));
    KJ_ASSIGN_OR_RETURN(node.written_dtype, DTypeFromProto(message.written_dtype()));
    plan.nodes.push_back(std::move(node));
  }
  for (const v1::PlanResponse::DroppedCast& message : response.dropped())
    plan.dropped.push_back({message.value(), message.line(), message.reason()});
  return plan;
}

}  // namespace

absl::StatusOr<GraphPlan> Client::Plan(absl::string_view graph, Fusion fusion,
                                       const Constraints& constraints) const {
  KJ_RETURN_IF_ERROR(CheckGraphBytes(graph, "the graph"));
  KJ_ASSIGN_OR_RETURN(const Constraints complete, WithDefaults(constraints));
  v1::PlanRequest request;
  request.set_graph(std::string(graph));
  request.set_fusion(static_cast<v1::PlanRequest::Fusion>(fusion));
  ToProto(complete, request.mutable_constraints());
  ToProto(picker_->job(), request.mutable_constraints());
  request.set_machine_id(MachineId());
  KJ_ASSIGN_OR_RETURN(const v1::PlanResponse response,
                      connection_->Call(&Connection::Stub::Plan, request));
  return ReadPlan(response);
}

}  // namespace kjudge
