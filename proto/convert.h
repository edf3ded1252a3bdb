#pragma once

#include <utility>
#include <vector>

#include "kernels/core/catalogue.h"
#include "kernels/core/measurement.h"
#include "kernels/core/problem.h"
#include "kernels/core/ranked_list.h"
#include "kernels/core/requirements.h"
#include "kjudge/v1/types.pb.h"

namespace kjudge {

// ToProto fills an empty message. FromProto trusts nothing: what it returns is valid.

void ToProto(const Operand& operand, v1::Operand* message);
void ToProto(const CheckedProblem& problem, v1::Problem* message);
void ToProto(const Placement& placement, v1::Placement* message);
void ToProto(const Constraints& constraints, v1::Constraints* message);
absl::StatusOr<DType> DTypeFromProto(int number);
absl::StatusOr<DTypes> DTypesFromProto(const google::protobuf::RepeatedField<int>& numbers);
absl::StatusOr<CheckedProblem> FromProto(const v1::Problem& message);
// Errors say which problem, counting from 1.
absl::StatusOr<std::vector<CheckedProblem>> FromProto(
    const google::protobuf::RepeatedPtrField<v1::Problem>& messages);
Placement FromProto(const v1::Placement& message);
absl::StatusOr<Constraints> FromProto(const v1::Constraints& message);

void ToProto(const ImplId& id, v1::ImplId* message);
void ToProto(const Candidate& candidate, v1::Candidate* message);
void ToProto(const RankedList& list, v1::RankedList* message);
absl::StatusOr<ImplId> FromProto(const v1::ImplId& message);
absl::StatusOr<Candidate> FromProto(const v1::Candidate& message);
absl::StatusOr<RankedList> FromProto(const v1::RankedList& message);
absl::StatusOr<Detail> DetailFromProto(int number);

// A kernel and what was found for it. The host, time and run are the daemon's to fill in.
using Finding = std::pair<ImplId, Measurement>;

void ToProto(const DeviceClass& device_class, v1::DeviceClass* message);
void ToProto(const DeviceRates& rates, v1::DeviceRates* message);
void ToProto(const KernelInfo& kernel, v1::Kernel* message);
void ToProto(const Catalogue& catalogue, v1::Catalogue* message);
void ToProto(const Finding& finding, v1::Finding* message);
DeviceClass FromProto(const v1::DeviceClass& message);
DeviceRates FromProto(const v1::DeviceRates& message);
absl::StatusOr<KernelInfo> FromProto(const v1::Kernel& message);
absl::StatusOr<Catalogue> FromProto(const v1::Catalogue& message);
// With `timed`, a finding that is no failure must have a timing.
absl::StatusOr<Finding> FromProto(const v1::Finding& message, bool timed);

}  // namespace kjudge
