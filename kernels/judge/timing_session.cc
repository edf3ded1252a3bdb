#include "kernels/judge/timing_session.h"

#include <algorithm>
#include <chrono>

#include "kernels/base/hash.h"
#include "kernels/core/op.h"
#include "kernels/core/spelling.h"
#include "kernels/judge/agreement.h"

namespace kjudge {
namespace {

constexpr double kSampleNs = 1'000'000;
// Operands that just fit the last-level cache take a few passes to settle there.
constexpr double kSettlesBelowNs = 2'000'000;
constexpr int64_t kPassesToSettle = 4;
// Beyond this, caches and sleeping threads no longer show in a call's time.
constexpr double kWarmUpBelowNs = 5'000'000;

// A model reads each of its weights once in a pass, by when the others have pushed it out.
std::span<const std::byte> WeightsOf(const CheckedProblem& problem,
                                     std::span<const void* const> inputs) {
  constexpr int64_t kLeastBytes = 64 << 10;
  const OpClass op_class = problem.definition().op_class;
  const bool has_weights = op_class == OpClass::kConvolution ||
                           (op_class == OpClass::kMatmul && problem.inputs()[1].shape.size() == 2);
  if (!has_weights || DistinctBytes(problem.inputs()[1]) < kLeastBytes) return {};
  return {static_cast<const std::byte*>(inputs[1]),
          static_cast<size_t>(BufferBytes(problem.inputs()[1]))};
}

}  // namespace

absl::StatusOr<TimingSession> TimingSession::Begin(const Device& device,
                                                   const CheckedProblem& problem,
                                                   const std::vector<const Kernel*>& kernels) {
  KJ_ASSIGN_OR_RETURN(Scratch scratch, Scratch::For(problem, StableHash(ProblemKey(problem))));
  auto owned = std::make_unique<Scratch>(std::move(scratch));
  KJ_ASSIGN_OR_RETURN(Workbench bench, Workbench::For(device, *owned));
  TimingSession session(device, problem, std::move(owned), std::move(bench), kernels.size());
  for (const Kernel* kernel : kernels) session.entrants_.push_back({.kernel = kernel});
  return session;
}

absl::StatusOr<Verdict> TimingSession::Step() {
  const std::optional<size_t> next = Next();
  if (!next) return absl::FailedPreconditionError("the race is over");
  Entrant& entrant = entrants_[*next];
  if (!doubted_.empty()) doubted_.pop_back();
  const auto start = std::chrono::steady_clock::now();
  absl::StatusOr<Verdict> verdict = Advance(entrant);
  race_.Charge(
      std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count());
  if (!verdict.ok()) verdict = VerdictOnError(verdict.status());
  // Only one kernel's layout copies exist at a time, which is all the memory that was reserved.
  if (entrant.bound && entrant.bound->copies_inputs()) entrant.bound.reset();
  if (verdict.ok() && !verdict->passed()) race_.Disqualify(*next);
  return verdict;
}

absl::StatusOr<Verdict> TimingSession::Advance(Entrant& entrant) {
  if (!entrant.bound) {
    KJ_ASSIGN_OR_RETURN(entrant.bound, BoundKernel::Bind(*device_, *entrant.kernel, problem_));
  }
  const double error_bound = entrant.kernel->info.error_bound;
  if (!entrant.verified) {
    KJ_ASSIGN_OR_RETURN(Verdict verdict, bench_.Verify(*entrant.bound, error_bound));
    if (verdict.passed() && scratch_->sampled())
      verdict = CompareWithOthers(entrant, std::move(verdict));
    entrant.verified = verdict.passed();
    entrant.error = verdict.error;
    return verdict;
  }
  if (!first_round_done()) KJ_RETURN_IF_ERROR(bench_.PoisonOutput());
  KJ_ASSIGN_OR_RETURN(const Sample sample, TakeSample(entrant, *entrant.bound));
  // A kernel may go wrong only when it is called again. Later damage could not be traced to it,
  // so this is checked while others still have their verification ahead.
  KJ_ASSIGN_OR_RETURN(Verdict verdict,
                      first_round_done() ? Verdict{} : bench_.Inspect(error_bound));
  if (verdict.passed()) race_.Record(sample);
  return verdict;
}

// The reference settles where the two outputs differ most, and so covers the whole.
Verdict TimingSession::CompareWithOthers(const Entrant& entrant, Verdict verdict) {
  const std::span<const std::byte> output = scratch_->output();
  const double error_bound = entrant.kernel->info.error_bound;
  if (!agreed_.empty()) {
    const std::vector<int64_t> disputed =
        DisputedOutputs(problem_.output(), agreed_.data(), output.data());
    for (const int64_t index : disputed) scratch_->Include(index);
    if (!disputed.empty() && !scratch_->InspectOutput(agreed_.data(), agreed_bound_).passed()) {
      agreed_.clear();
      for (size_t i = 0; i < entrants_.size(); ++i) {
        if (std::exchange(entrants_[i].verified, false)) doubted_.push_back(i);
      }
    }
    if (!disputed.empty()) verdict = scratch_->InspectOutput(output.data(), error_bound);
  }
  // The most exact output leaves the least for another's errors to hide behind.
  if (verdict.passed() && (agreed_.empty() || error_bound < agreed_bound_)) {
    agreed_.assign(output.begin(), output.end());
    agreed_bound_ = error_bound;
  }
  return verdict;
}

absl::StatusOr<Sample> TimingSession::TakeSample(Entrant& entrant, BoundKernel& kernel) {
  const auto fix = [&] { return kernel.FixLayouts(bench_.inputs()); };
  Sample sample;
  KJ_RETURN_IF_ERROR(fix());
  if (kernel.copies_inputs()) {
    KJ_ASSIGN_OR_RETURN(const Elapsed layout, TimeRepeated(entrant.layout_pace, fix));
    sample = {.layout_ns = entrant.layout_pace.last_ns, .contended = layout.contended};
  }
  void* output = bench_.output();
  KJ_ASSIGN_OR_RETURN(const Elapsed launch, TimeRepeated(entrant.kernel_pace, [&] {
                        return kernel.LaunchFixed(output);
                      }));
  sample.kernel_ns = entrant.kernel_pace.last_ns;
  sample.contended |= launch.contended;
  return sample;
}

absl::StatusOr<Elapsed> TimingSession::TimeRepeated(Pace& pace,
                                                    absl::FunctionRef<absl::Status()> work) const {
  absl::Status status;
  const auto call = [&] {
    if (status.ok()) status = work();
  };
  const std::span<const std::byte> weights = WeightsOf(problem_, bench_.inputs());
  const auto time_calls = [&](int64_t calls) {
    const Elapsed elapsed = weights.empty() ? device_->TimeCalls(calls, call)
                                            : device_->TimeColdCalls(calls, call, weights);
    pace.last_ns =
        std::max(static_cast<double>(elapsed.nanoseconds) / static_cast<double>(calls), 1.0);
    pace.calls = std::max<int64_t>(SaturatingRound(kSampleNs / pace.last_ns), 1);
    return elapsed;
  };
  const bool warm_up = pace.last_ns < kWarmUpBelowNs;
  const bool settles = weights.empty() && pace.calls > 0 && pace.last_ns < kSettlesBelowNs;
  Elapsed elapsed = time_calls(settles ? std::max(pace.calls, kPassesToSettle) : 1);
  if (warm_up && pace.last_ns < kWarmUpBelowNs) {
    // A cold first call overstates the time, and so leaves the batch too short.
    for (int attempt = 0; attempt < 3; ++attempt) {
      elapsed = time_calls(pace.calls);
      if (static_cast<double>(elapsed.nanoseconds) >= kSampleNs / 2) break;
    }
  }
  KJ_RETURN_IF_ERROR(status);
  KJ_RETURN_IF_ERROR(device_->Finish());
  return elapsed;
}

std::optional<Measurement> TimingSession::MeasurementOf(size_t kernel) const {
  const std::optional<SampleSummary> summary = race_.SummaryOf(kernel);
  if (!summary || !entrants_[kernel].verified) return std::nullopt;
  return Measurement{.median_ns = SaturatingRound(summary->kernel_ns),
                     .spread_ns = SaturatingRound(summary->spread_ns),
                     .layout_ns = SaturatingRound(summary->layout_ns),
                     .error = entrants_[kernel].error,
                     .samples = summary->samples,
                     .contended = summary->contended};
}

}  // namespace kjudge
