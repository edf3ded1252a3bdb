#pragma once

#include "kernels/core/declaration.h"
#include "kernels/core/job.h"
#include "kjudge/v1/sharing.pb.h"
#include "proto/convert.h"

namespace kjudge {

// As in convert.h.

void ToProto(const JobEpoch& job, v1::Constraints* message);
absl::StatusOr<JobEpoch> JobFromProto(const v1::Constraints& message);

using VariantMessages = google::protobuf::RepeatedPtrField<v1::Variant>;
void ToProto(std::span<const DeclaredVariant> variants, VariantMessages* messages);
std::vector<DeclaredVariant> FromProto(const VariantMessages& messages);

void ToProto(const JobPick& pick, v1::JobPick* message);
// Without its job's name.
absl::StatusOr<JobPick> FromProto(const v1::JobPick& message);

// How a JobSummary's savings are reckoned, for wherever they are shown.
inline constexpr const char* kTuningSavedMeans =
    "for each rank and problem that it did not time itself, what checking and timing it once took";
inline constexpr const char* kKernelSavedMeans =
    "each call times its pick's lead over the first variant, which any autotuner could gain";

struct VariantResult {
  std::string name;
  Measurement found;
  bool unchecked = false;
};
// It passed a check, and was not timed.
inline bool IsBarePass(const Measurement& found) {
  return found.failure == Failure::kNone && found.samples == 0;
}
void ToProto(const VariantResult& result, v1::EndLeaseRequest::Result* message);
absl::StatusOr<VariantResult> FromProto(const v1::EndLeaseRequest::Result& message);

}  // namespace kjudge
