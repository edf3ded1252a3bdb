#include <algorithm>

#include "kernels/base/text.h"
#include "kernels/core/found_kernel.h"
#include "kernels/ranking/entry.h"

namespace kjudge {
namespace {

// Words are put together only when someone will read them.
class Refusal {
 public:
  explicit Refusal(std::string* reason) : reason_(reason) {}

  template <typename Describe>
  bool If(bool refused, const Describe& describe) const {
    if (refused && reason_ != nullptr) *reason_ = describe();
    return refused;
  }

 private:
  std::string* reason_;
};

// A wrong result or an imported failure counts on every host; others may be one host's own. A null
// host is any.
const Measurement* FailureOn(const RankEntry& entry, const std::string* host) {
  if (entry.timing == nullptr || !entry.timing->failed) return nullptr;
  for (const Observation& observation : entry.timing->observations) {
    const Measurement& value = observation.value;
    if (value.failure == Failure::kWrong ||
        (value.failure != Failure::kNone &&
         (host == nullptr || value.host == *host || IsImportHost(value.host)))) {
      return &value;
    }
  }
  return nullptr;
}

bool RefusedByRecord(const RankInput& input, const RankEntry& entry, const Refusal& refusal) {
  const std::string* quarantine = nullptr;
  const Measurement* failure = nullptr;
  if (input.problem.external()) {
    // Ranks must agree, so any host's finding counts. A variant that took processes down keeps
    // only the problems on which it has already run well.
    failure = FailureOn(entry, nullptr);
    if (failure == nullptr && (entry.timing == nullptr || !entry.timing->timed)) {
      quarantine = input.standings.AnyQuarantineOf(entry.kernel->id);
    }
  } else {
    for (const std::string* host : {&input.host, entry.site->other_host}) {
      if (host == nullptr) continue;
      if (quarantine == nullptr && entry.standing != nullptr)
        quarantine = entry.standing->QuarantineOn(*host);
      if (failure == nullptr && !input.retry_failures) failure = FailureOn(entry, host);
    }
  }
  const KernelInfo& kernel = *entry.kernel;
  const bool banned = input.standings.IsBanned(kernel.id.op, kernel.name) ||
                      (entry.found && input.standings.IsBanned(
                                          kernel.id.op, std::string(ListedNameOf(kernel.name))));
  return refusal.If(banned, [] {
    return "banned by an operator";
  }) || refusal.If(quarantine != nullptr, [&] {
    return "quarantined: " + *quarantine;
  }) || refusal.If(failure != nullptr, [&] {
    return absl::StrCat(IsImportHost(failure->host) ? "failed in " : "failed verification on ",
                        failure->host, ": ", failure->reason);
  }) || refusal.If(entry.found && !entry.timing->timed && !input.retry_failures, [] {
    return "has not passed verification on this problem";
  });
}

// Once a job has a pick, a failure in any context counts, or two ranks could each keep replacing
// the other's pick.
bool RefusedByVerdict(const RankInput& input, const RankEntry& entry, const Refusal& refusal) {
  const auto failed = [](const VariantVerdict* verdict) {
    return verdict != nullptr && verdict->ruling == Ruling::kFailed;
  };
  const VariantVerdict* verdict = entry.verdict;
  if (input.job_pick && *input.job_pick != entry.kernel->id) {
    for (const Verdicts* other : entry.site->verdicts) {
      if (!failed(verdict)) verdict = other->On(entry.kernel->id);
    }
  }
  return refusal.If(failed(verdict), [&] { return "failed verification: " + verdict->reason; });
}

bool RefusedByRequirements(const Requirements& wanted, const RankEntry& entry,
                           const Refusal& refusal) {
  const KernelInfo& kernel = *entry.kernel;
  const int64_t workspace_cap = wanted.max_workspace_bytes.value_or(kUnbounded);
  const double max_error = wanted.max_error.value_or(entry.error);
  return refusal.If(wanted.threads > 0 && kernel.threads > wanted.threads, [&] {
    return absl::StrCat("needs ", kernel.threads, " threads, above the budget of ", wanted.threads);
  }) || refusal.If(wanted.deterministic && !kernel.bit_stable, [] {
    return "is not bit-stable from run to run";
  }) || refusal.If(kernel.reduced_precision && !wanted.max_error, [] {
    return "computes below its operands' precision; give a largest error to allow it";
  }) || refusal.If(entry.error > max_error, [&] {
    return absl::StrCat("its error of up to ", entry.error, " is above ", max_error);
  }) || refusal.If(entry.workspace_bytes > workspace_cap, [&] {
    return absl::StrCat("needs ", FormatBytes(entry.workspace_bytes),
                        " of workspace, above the cap of ", FormatBytes(workspace_cap));
  });
}

// Copies to contiguous count, since a broadcast view's copy is larger than its buffer.
int64_t LargestTensorBytes(const CheckedProblem& problem, const KernelInfo& kernel) {
  const InputSet copied = InputsToFix(kernel, problem);
  int64_t largest = DenseBytes(problem.output());
  for (size_t i = 0; i < problem.inputs().size(); ++i) {
    const Operand& input = problem.inputs()[i];
    if (ElementCount(input.shape) == 0) continue;
    largest = std::max({largest, BufferBytes(input) - FirstByte(input),
                        Contains(copied, i) ? DenseBytes(input) : 0});
  }
  return largest;
}

bool RefusedAsAbove(int64_t needed, const char* what, int64_t limit, const Site& site,
                    const Refusal& refusal) {
  return refusal.If(needed > limit, [&] {
    return absl::StrCat("needs ", FormatBytes(needed), what, ", above the limit of ",
                        FormatBytes(limit), " on ", site.device);
  });
}

bool RefusedByTensorSize(const RankInput& input, const RankEntry& entry, const Refusal& refusal) {
  const Site& site = *entry.site;
  return site.largest_tensor_bytes != kUnbounded &&
         RefusedAsAbove(LargestTensorBytes(input.problem, *entry.kernel), " for one tensor",
                        site.largest_tensor_bytes, site, refusal);
}

bool RefusedByMemory(const RankInput& input, const RankEntry& entry, const Refusal& refusal) {
  const Site& site = *entry.site;
  if (RefusedAsAbove(SaturatingAdd(input.problem.TrafficBytes(), entry.workspace_bytes),
                     " of memory", site.memory_bytes, site, refusal))
    return true;
  if (!input.to_run) return false;
  const int64_t needed = SaturatingAdd(UnplacedBytes(input, site), entry.workspace_bytes);
  return refusal.If(needed > site.free_bytes, [&] {
    return absl::StrCat("needs ", FormatBytes(needed), " of memory, and only ",
                        FormatBytes(site.free_bytes), " is free on ", site.device);
  });
}

}  // namespace

bool Admits(const RankInput& input, const RankEntry& entry, std::string* reason) {
  const Refusal refusal(reason);
  return !RefusedByRecord(input, entry, refusal) && !RefusedByVerdict(input, entry, refusal) &&
         !RefusedByTensorSize(input, entry, refusal) &&
         WithinLimits(*entry.kernel, input.problem, reason) &&
         !RefusedByRequirements(input.requirements, entry, refusal) &&
         !RefusedByMemory(input, entry, refusal);
}

}  // namespace kjudge
