#include "proto/convert.h"

namespace kjudge {

static_assert(v1::EVIDENCE_MEASURED == static_cast<int>(Evidence::kMeasured));
static_assert(v1::DETAIL_EXPLAINED == static_cast<int>(Detail::kExplained));

absl::StatusOr<Detail> DetailFromProto(int number) {
  if (!v1::Detail_IsValid(number)) return Invalid("unknown detail number ", number);
  return static_cast<Detail>(number);
}

void ToProto(const ImplId& id, v1::ImplId* message) {
  message->set_backend(id.backend);
  message->set_op(id.op);
  for (const DType dtype : id.dtypes) message->add_dtypes(static_cast<v1::DType>(dtype));
  message->set_kernel_source(id.kernel_source);
  message->set_kernel_revision_hash(id.kernel_revision_hash);
}

absl::StatusOr<ImplId> FromProto(const v1::ImplId& message) {
  KJ_ASSIGN_OR_RETURN(DTypes dtypes, DTypesFromProto(message.dtypes()));
  return ImplId{message.backend(), message.op(), std::move(dtypes), message.kernel_source(),
                message.kernel_revision_hash()};
}

void ToProto(const Candidate& candidate, v1::Candidate* message) {
  ToProto(candidate.impl_id, message->mutable_impl_id());
  message->set_name(candidate.name);
  message->set_device(candidate.device);
  message->set_verified(candidate.verified);
  message->set_evidence(static_cast<v1::Evidence>(candidate.evidence));
  message->set_kernel_ns(candidate.kernel_ns);
  message->set_layout_ns(candidate.layout_ns);
  message->set_transfer_ns(candidate.transfer_ns);
  message->set_queue_ns(candidate.queue_ns);
  message->set_total_ns(candidate.total_ns);
  message->set_error_bound(candidate.error_bound);
  message->set_workspace_bytes(candidate.workspace_bytes);
  message->set_confidence(candidate.confidence);
  const Provenance& from = candidate.provenance;
  if (from.hosts.empty() && from.neighbours.empty()) return;
  v1::Provenance* provenance = message->mutable_provenance();
  for (const Neighbour& neighbour : from.neighbours) {
    v1::Neighbour* added = provenance->add_neighbours();
    added->set_problem(neighbour.problem);
    added->set_distance(neighbour.distance);
    added->set_total_ns(neighbour.total_ns);
    added->set_over_best(neighbour.over_best);
  }
  provenance->set_samples(from.samples);
  provenance->set_spread_ns(from.spread_ns);
  provenance->set_newest_unix_seconds(from.newest_unix_seconds);
  provenance->set_observed_error(from.observed_error);
  provenance->set_contended(from.contended);
  for (const std::string& host : from.hosts) provenance->add_hosts(host);
}

absl::StatusOr<Candidate> FromProto(const v1::Candidate& message) {
  KJ_ASSIGN_OR_RETURN(ImplId id, FromProto(message.impl_id()));
  const v1::Provenance& from = message.provenance();
  std::vector<Neighbour> neighbours;
  for (const v1::Neighbour& near : from.neighbours())
    neighbours.push_back({near.problem(), near.distance(), near.total_ns(), near.over_best()});
  return Candidate{.impl_id = std::move(id),
                   .name = message.name(),
                   .device = message.device(),
                   .verified = message.verified(),
                   .evidence = v1::Evidence_IsValid(message.evidence())
                                   ? static_cast<Evidence>(message.evidence())
                                   : Evidence::kNone,
                   .kernel_ns = message.kernel_ns(),
                   .layout_ns = message.layout_ns(),
                   .transfer_ns = message.transfer_ns(),
                   .total_ns = message.total_ns(),
                   .error_bound = message.error_bound(),
                   .workspace_bytes = message.workspace_bytes(),
                   .provenance = {from.samples(),
                                  from.spread_ns(),
                                  from.newest_unix_seconds(),
                                  from.observed_error(),
                                  from.contended(),
                                  {from.hosts().begin(), from.hosts().end()},
                                  std::move(neighbours)},
                   .queue_ns = message.queue_ns(),
                   .confidence = message.confidence()};
}

void ToProto(const RankedList& list, v1::RankedList* message) {
  if (!list.problem.empty()) message->set_problem(list.problem);
  message->set_structure_key(list.structure_key);
  message->mutable_candidates()->Reserve(static_cast<int>(list.candidates.size()));
  for (const Candidate& candidate : list.candidates) ToProto(candidate, message->add_candidates());
  for (const Rejection& rejection : list.rejected) {
    v1::Rejection* rejected = message->add_rejected();
    ToProto(rejection.impl_id, rejected->mutable_impl_id());
    rejected->set_name(rejection.name);
    rejected->set_device(rejection.device);
    rejected->set_reason(rejection.reason);
  }
  if (!list.decision.empty()) message->set_decision(list.decision);
  if (!list.no_kernel.empty()) message->set_no_kernel(list.no_kernel);
}

absl::StatusOr<RankedList> FromProto(const v1::RankedList& message) {
  RankedList list{.problem = message.problem(),
                  .structure_key = message.structure_key(),
                  .decision = message.decision(),
                  .no_kernel = message.no_kernel()};
  list.candidates.reserve(message.candidates().size());
  for (const v1::Candidate& candidate : message.candidates()) {
    KJ_ASSIGN_OR_RETURN(list.candidates.emplace_back(), FromProto(candidate));
  }
  for (const v1::Rejection& rejected : message.rejected()) {
    KJ_ASSIGN_OR_RETURN(ImplId id, FromProto(rejected.impl_id()));
    list.rejected.push_back({std::move(id), rejected.name(), rejected.device(), rejected.reason()});
  }
  return list;
}

}  // namespace kjudge
