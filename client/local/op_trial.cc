#include "client/local/op_trial.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "kernels/base/checked_math.h"
#include "kernels/base/limits.h"
#include "kernels/base/status.h"
#include "kernels/base/terminal.h"

namespace kjudge {

OpTrial::OpTrial(const Parts& parts, const CheckedProblem& problem,
                 std::span<const InputBuffer> originals)
    : parts_(parts),
      check_(parts.device, parts.options, problem, originals,
             [this](const OpVariant& variant) { return Announce(variant); }) {}

absl::Status OpTrial::Run(const v1::Lease& lease, size_t output_bytes) {
  outlived_.set_fence(lease.fence());
  outlived_.set_store_fence(lease.store_fence());
  const bool too_busy = lease.retake() && !parts_.device.IsQuiet(1);
  absl::Status status = too_busy ? absl::OkStatus() : Judge(lease, output_bytes);
  if (absl::IsAborted(status) || absl::IsUnavailable(status)) return status;
  if (absl::IsResourceExhausted(status)) passing_error_ = status;
  const bool hands_on = !passing_error_.ok() && (!parts_.is_last_try || report_.results_size() < 2);
  if (!status.ok() || hands_on) report_.clear_results();
  if (absl::IsResourceExhausted(status)) status = absl::OkStatus();
  report_.set_fence(lease.fence());
  v1::EndLeaseResponse response;
  status.Update(parts_.connection.Call(&Connection::Stub::EndLease, report_, &response));
  if (!response.not_stored().empty())
    PrintWarning("timings are only in the daemon's memory so far: " + response.not_stored());
  return status;
}

absl::Status OpTrial::Judge(const v1::Lease& lease, size_t output_bytes) {
  const auto has = [](const auto& names, const std::string& name) {
    return std::ranges::count(names, name) > 0;
  };
  const auto began = std::chrono::steady_clock::now();
  const auto seconds_left = [&] {
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - began;
    return lease.has_seconds_left() ? lease.seconds_left() - spent.count() : HUGE_VAL;
  };
  std::vector<Contender> contenders;
  for (const OpVariant* named : VariantsOf(lease)) {
    const OpVariant& variant = *named;
    const bool is_reference = variant.name == lease.reference();
    const bool enters = variant.name == lease.anchor() || has(lease.entrants(), variant.name);
    if (enters && contenders.size() >= 2 && seconds_left() < 0) continue;
    Verdict verdict;
    if (is_reference) {
      KJ_RETURN_IF_ERROR(check_.Begin(variant, output_bytes));
      if (!check_.reference_error().ok() || check_.postponement()) return absl::OkStatus();
    } else {
      absl::StatusOr<Verdict> judged = check_.Judge(variant);
      if (absl::IsResourceExhausted(judged.status())) {
        passing_error_ = Located(judged.status(), variant.name);
        continue;
      }
      KJ_ASSIGN_OR_RETURN(verdict, std::move(judged));
    }
    if (!verdict.passed()) {
      Fail(variant, verdict.failure, verdict.reason);
    } else if (enters && !lease.check_only()) {
      contenders.push_back({&variant, verdict.error, check_.last_call()});
    } else {
      ToProto(VariantResult{variant.name, {}}, report_.add_results());
    }
  }
  if (!passing_error_.ok() && !parts_.is_last_try) return absl::OkStatus();
  // The anchor is sampled first, since the others are scaled by its time.
  std::ranges::stable_partition(contenders, [&lease](const Contender& contender) {
    return contender.variant->name == lease.anchor();
  });
  constexpr double kSeconds = 5;
  return Time(contenders, std::clamp(seconds_left() / 8, 0.0, kSeconds));
}

std::vector<const OpVariant*> OpTrial::VariantsOf(const v1::Lease& lease) const {
  absl::flat_hash_map<absl::string_view, const OpVariant*> unused;
  for (const OpVariant& variant : parts_.variants) unused.emplace(variant.name, &variant);
  std::vector<const OpVariant*> named;
  const auto add = [&](absl::string_view name) {
    if (const auto found = unused.extract(name)) named.push_back(found.mapped());
  };
  add(lease.reference());
  add(lease.anchor());
  std::ranges::for_each(lease.entrants(), add);
  std::ranges::for_each(lease.rechecks(), add);
  return named;
}

absl::Status OpTrial::Announce(const OpVariant& variant) {
  if (outlived_.variants_size() == 2) outlived_.mutable_variants()->DeleteSubrange(0, 1);
  outlived_.add_variants(variant.name);
  v1::RenewLeaseRequest request;
  request.set_fence(outlived_.fence());
  request.set_variant(variant.name);
  return parts_.connection.Call(&Connection::Stub::RenewLease, request).status();
}

absl::StatusOr<Sample> OpTrial::TakeSample(Contender& contender) const {
  constexpr int64_t kSampleNs = 1'000'000;
  absl::Status status;
  const auto time = [&](int64_t calls) {
    return parts_.device.Time([&] {
      for (int64_t i = 0; i < calls && status.ok(); ++i) status = check_.Call(*contender.variant);
    });
  };
  Elapsed elapsed = time(std::max<int64_t>(contender.batch, 1));
  if (contender.batch == 0) {
    contender.batch = 1 + (kSampleNs / std::max<int64_t>(elapsed.nanoseconds, 1));
    if (contender.batch > 1) elapsed = time(contender.batch);
  }
  KJ_RETURN_IF_ERROR(status);
  return Sample{
      .kernel_ns = static_cast<double>(elapsed.nanoseconds) / static_cast<double>(contender.batch),
      .contended = elapsed.contended};
}

absl::Status OpTrial::Time(std::vector<Contender>& contenders, double seconds) {
  const auto stop = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  Race race(contenders.size());
  bool is_first = true;
  while (const std::optional<size_t> next = race.Next()) {
    Contender& contender = contenders[*next];
    if (!std::exchange(is_first, false) && std::chrono::steady_clock::now() > stop) {
      if (race.first_round_done()) break;
      race.Record({.kernel_ns = static_cast<double>(contender.check.nanoseconds),
                   .contended = contender.check.contended});
      continue;
    }
    KJ_RETURN_IF_ERROR(Announce(*contender.variant));
    if (const absl::StatusOr<Sample> sample = TakeSample(contender); sample.ok()) {
      race.Record(*sample);
    } else if (absl::IsResourceExhausted(sample.status())) {
      passing_error_ = Located(sample.status(), contender.variant->name);
      race.Disqualify(*next);
    } else {
      Fail(*contender.variant, Failure::kError, sample.status().ToString());
      race.Disqualify(*next);
    }
  }
  for (size_t i = 0; i < contenders.size(); ++i) {
    const std::optional<SampleSummary> summary = race.SummaryOf(i);
    if (!summary) continue;
    const Measurement timing{.median_ns = std::max<int64_t>(SaturatingRound(summary->kernel_ns), 1),
                             .spread_ns = SaturatingRound(summary->spread_ns),
                             .error = contenders[i].error,
                             .samples = summary->samples,
                             .contended = summary->contended};
    ToProto(VariantResult{contenders[i].variant->name, timing}, report_.add_results());
  }
  return absl::OkStatus();
}

void OpTrial::Fail(const OpVariant& variant, Failure failure, absl::string_view reason) {
  const Measurement finding{.failure = failure, .reason = PrintableWithin(reason, kMaxReasonBytes)};
  ToProto(VariantResult{variant.name, finding}, report_.add_results());
}

}  // namespace kjudge
