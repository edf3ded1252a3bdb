#include "proto/convert_sharing.h"

#include <cmath>

#include "kernels/base/checked_math.h"
#include "kernels/base/limits.h"
#include "kernels/base/status.h"
#include "kernels/base/text.h"

namespace kjudge {
namespace {

absl::StatusOr<Measurement> MeasurementFromProto(const v1::EndLeaseRequest::Result& message) {
  if (message.failure() == v1::FAILURE_WRONG || message.failure() == v1::FAILURE_ERROR) {
    if (message.reason().empty() || message.reason().size() > kMaxReasonBytes) {
      return Invalid("a failure needs a reason, within the limit of ", kMaxReasonBytes, " bytes");
    }
    return Measurement{.failure = static_cast<Failure>(message.failure()),
                       .reason = message.reason()};
  }
  if (message.failure() != v1::FAILURE_NONE) {
    return Invalid("a client can report only FAILURE_WRONG and FAILURE_ERROR");
  }
  if (message.passed()) return Measurement{};
  if (!std::isfinite(message.median_ns()) || message.median_ns() <= 0) {
    return Invalid("a timing must be finite and above 0, got ", message.median_ns());
  }
  if (message.samples() <= 0) return Invalid("a timing needs samples, got ", message.samples());
  for (const double value : {message.spread_ns(), message.error()}) {
    if (!std::isfinite(value) || value < 0) {
      return Invalid("a timing's spread and error must be finite and 0 or more, got ", value);
    }
  }
  return Measurement{.median_ns = std::max<int64_t>(SaturatingRound(message.median_ns()), 1),
                     .spread_ns = SaturatingRound(message.spread_ns()),
                     .error = message.error(),
                     .samples = message.samples(),
                     .contended = message.contended()};
}

}  // namespace

void ToProto(const JobEpoch& job, v1::Constraints* message) {
  if (job.name.empty()) return;
  message->set_job(job.name);
  message->set_epoch(job.epoch);
}

absl::StatusOr<JobEpoch> JobFromProto(const v1::Constraints& message) {
  if (message.job().empty()) return JobEpoch{};
  KJ_RETURN_IF_ERROR(CheckName("the job's name", message.job()));
  return JobEpoch{message.job(), message.epoch()};
}

void ToProto(std::span<const DeclaredVariant> variants, VariantMessages* messages) {
  for (const DeclaredVariant& variant : variants) {
    v1::Variant* message = messages->Add();
    message->set_name(variant.name);
    message->set_revision(variant.revision);
  }
}

std::vector<DeclaredVariant> FromProto(const VariantMessages& messages) {
  std::vector<DeclaredVariant> variants;
  variants.reserve(messages.size());
  for (const v1::Variant& message : messages)
    variants.push_back({message.name(), message.revision()});
  return variants;
}

void ToProto(const JobPick& pick, v1::JobPick* message) {
  message->set_epoch(pick.key.epoch);
  message->set_problem(pick.key.problem);
  message->set_hardware(pick.key.hardware);
  message->set_requirements(pick.key.requirements);
  ToProto(pick.kernel, message->mutable_impl_id());
  message->set_name(pick.name);
  for (const std::string& spelling : pick.spellings) message->add_spellings(spelling);
}

absl::StatusOr<JobPick> FromProto(const v1::JobPick& message) {
  KJ_RETURN_IF_ERROR(CheckName("a pick's name", message.name()));
  if (message.problem().empty() || message.hardware().empty() || !message.has_impl_id()) {
    return Invalid("the pick ", message.name(), " needs a problem, hardware and an impl_id");
  }
  KJ_ASSIGN_OR_RETURN(ImplId kernel, FromProto(message.impl_id()));
  return JobPick{
      .key = {message.epoch(), message.problem(), message.hardware(), message.requirements()},
      .kernel = std::move(kernel),
      .name = message.name(),
      .spellings = {message.spellings().begin(), message.spellings().end()}};
}

void ToProto(const VariantResult& result, v1::EndLeaseRequest::Result* message) {
  const auto& [variant, value, unchecked] = result;
  message->set_variant(variant);
  message->set_median_ns(static_cast<double>(value.median_ns));
  message->set_spread_ns(static_cast<double>(value.spread_ns));
  message->set_samples(value.samples);
  message->set_error(value.error);
  message->set_contended(value.contended);
  message->set_failure(static_cast<v1::Failure>(value.failure));
  message->set_reason(value.reason);
  message->set_passed(IsBarePass(value));
  message->set_unchecked(unchecked);
}

absl::StatusOr<VariantResult> FromProto(const v1::EndLeaseRequest::Result& message) {
  absl::StatusOr<Measurement> value = MeasurementFromProto(message);
  if (!value.ok()) return Located(value.status(), "variant ", Quoted(message.variant()));
  return VariantResult{message.variant(), *std::move(value), message.unchecked()};
}

}  // namespace kjudge
