#include "client/local/op_trial.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/escaping.h"
#include "kernels/core/checked_math.h"
#include "kernels/core/limits.h"
#include "kernels/core/status.h"
#include "kernels/judge/race.h"
#include "kernels/reference/element.h"

namespace kjudge {
namespace {

// Room for another order of summation. The Python package has the same figures.
double DefaultTolerance(DType dtype) {
  switch (dtype) {
    case DType::kF64:
      return 1e-9;
    case DType::kF32:
      return 1e-4;
    case DType::kF16:
      return 5e-3;
    case DType::kBF16:
      return 3e-2;
    default:
      return 0;
  }
}

// The largest difference over the largest expected magnitude. NaN and infinities must match.
double RelativeError(DType dtype, const Mapping& expected, const Mapping& actual) {
  constexpr double kMismatch = std::numeric_limits<double>::infinity();
  if (!HasElementAccess(dtype) || expected.size() % BytesOf(dtype) != 0) {
    return std::ranges::equal(expected.bytes(), actual.bytes()) ? 0 : kMismatch;
  }
  Wide difference = 0;
  Wide largest = 0;
  for (int64_t i = 0; i < expected.size() / BytesOf(dtype); ++i) {
    const Wide wanted = LoadElement(dtype, expected.data(), i);
    const Wide got = LoadElement(dtype, actual.data(), i);
    if (std::isfinite(wanted) && std::isfinite(got)) {
      difference = std::max(difference, std::abs(got - wanted));
      largest = std::max(largest, std::abs(wanted));
    } else if (wanted != got && !(std::isnan(wanted) && std::isnan(got))) {
      return kMismatch;
    }
  }
  if (difference == 0) return 0;
  return largest == 0 ? kMismatch : static_cast<double>(difference / largest);
}

}  // namespace

absl::Status OpTrial::Run(const v1::Lease& lease, size_t output_bytes) {
  fence_ = lease.fence();
  absl::Status status = Prepare(output_bytes);
  if (status.ok()) status = Judge(lease);
  if (absl::IsAborted(status) || absl::IsUnavailable(status)) return status;
  if (!status.ok()) report_.clear_results();
  report_.set_fence(fence_);
  status.Update(parts_.connection.Call(&Connection::Stub::EndLease, report_).status());
  return status;
}

absl::Status OpTrial::Prepare(size_t output_bytes) {
  for (const InputBuffer original : originals_) {
    // At the same place in a page, so that its alignment is the same.
    const auto skew =
        static_cast<int64_t>(reinterpret_cast<uintptr_t>(original.data()) % kFullAlignment);
    KJ_ASSIGN_OR_RETURN(copies_.emplace_back(), Mapping::Anonymous(skew + std::ssize(original)));
    const std::span<std::byte> copy = copies_.back().bytes().subspan(skew);
    std::ranges::copy(original, copy.begin());
    inputs_.emplace_back(copy);
  }
  KJ_ASSIGN_OR_RETURN(expected_, Mapping::Anonymous(static_cast<int64_t>(output_bytes)));
  KJ_ASSIGN_OR_RETURN(actual_, Mapping::Anonymous(static_cast<int64_t>(output_bytes)));
  return absl::OkStatus();
}

absl::Status OpTrial::Judge(const v1::Lease& lease) {
  const auto is_timed = [&lease](const std::string& name) {
    return name == lease.anchor() || std::ranges::count(lease.entrants(), name) > 0;
  };
  std::vector<Contender> contenders;
  for (const OpVariant& variant : parts_.variants) {
    const bool is_reference = variant.name == lease.reference();
    if (!is_reference && !is_timed(variant.name) &&
        std::ranges::count(lease.rechecks(), variant.name) == 0) {
      continue;
    }
    KJ_RETURN_IF_ERROR(Announce(variant));
    const std::optional<Contender> passed = Check(variant, is_reference);
    if (!reference_error_.ok()) return absl::CancelledError();
    if (passed && is_timed(variant.name)) contenders.push_back(*passed);
  }
  if (lease.check_only()) {
    for (const Contender& passed : contenders)
      ToProto(VariantResult{passed.variant->name, {}}, report_.add_results());
    return absl::OkStatus();
  }
  std::ranges::stable_sort(contenders, {}, [&lease](const Contender& contender) {
    return std::ranges::find(lease.entrants(), contender.variant->name) - lease.entrants().begin();
  });
  return Time(contenders);
}

absl::Status OpTrial::Announce(const OpVariant& variant) const {
  v1::RenewLeaseRequest request;
  request.set_fence(fence_);
  request.set_variant(variant.name);
  return parts_.connection.Call(&Connection::Stub::RenewLease, request).status();
}

absl::Status OpTrial::Call(const OpVariant& variant, const Mapping& output) const try {
  return variant.run(problem_, inputs_, output.bytes());
} catch (const std::exception& error) {
  return Error(absl::StatusCode::kUnknown, "it threw: ", error.what());
} catch (...) {
  return absl::UnknownError("it threw");
}

std::optional<OpTrial::Contender> OpTrial::Check(const OpVariant& variant, bool is_reference) {
  constexpr std::byte kPoison{0xFF};  // NaN in every float dtype.
  const Mapping& output = is_reference ? expected_ : actual_;
  std::ranges::fill(output.bytes(), kPoison);
  const absl::Status status = Call(variant, output);
  bool inputs_changed = false;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (std::ranges::equal(inputs_[i], originals_[i])) continue;
    inputs_changed = true;
    std::ranges::copy(originals_[i], copies_[i].bytes().last(originals_[i].size()).begin());
  }
  if (is_reference) {
    reference_error_ = status;
    return Contender{&variant};
  }
  const DType dtype = parts_.options.output_dtype.value_or(
      problem_.inputs().empty() ? DType::kU8 : problem_.inputs()[0].dtype);
  const double allowed = parts_.options.max_error.value_or(DefaultTolerance(dtype));
  const double error = RelativeError(dtype, expected_, actual_);
  if (!status.ok()) {
    Fail(variant, Failure::kError, status.ToString());
  } else if (inputs_changed) {
    Fail(variant, Failure::kWrong, "it changed an input");
  } else if (error > allowed) {
    Fail(variant, Failure::kWrong,
         absl::StrCat("its output differs from the reference's by ", error, ", above ", allowed));
  } else {
    return Contender{&variant, error};
  }
  return std::nullopt;
}

absl::Status OpTrial::Time(std::vector<Contender>& contenders) {
  constexpr int64_t kSampleNs = 1'000'000;
  const auto stop_repeating = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  Race race(contenders.size());
  while (const std::optional<size_t> next = race.Next()) {
    if (race.first_round_done() && std::chrono::steady_clock::now() > stop_repeating) break;
    Contender& contender = contenders[*next];
    KJ_RETURN_IF_ERROR(Announce(*contender.variant));
    absl::Status status;
    const auto time = [&](int64_t calls) {
      return parts_.device.Time([&] {
        for (int64_t i = 0; i < calls && status.ok(); ++i)
          status = Call(*contender.variant, actual_);
      });
    };
    if (contender.batch == 0)
      contender.batch = 1 + (kSampleNs / std::max<int64_t>(time(1).nanoseconds, 1));
    const Elapsed elapsed = time(contender.batch);
    if (status.ok()) {
      race.Record({.kernel_ns = static_cast<double>(elapsed.nanoseconds) /
                                static_cast<double>(contender.batch),
                   .contended = elapsed.contended});
    } else {
      Fail(*contender.variant, Failure::kError, status.ToString());
      race.Disqualify();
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
  const Measurement finding{.failure = failure,
                            .reason = absl::CHexEscape(reason).substr(0, kMaxReasonBytes)};
  ToProto(VariantResult{variant.name, finding}, report_.add_results());
}

}  // namespace kjudge
