#include <array>

#include "kernels/core/text.h"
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

// A wrong result counts on every host; other failures may be one host's own. A null host is any.
const Measurement* FailureOn(const RankEntry& entry, const std::string* host) {
  if (entry.timing == nullptr) return nullptr;
  for (const Observation& observation : entry.timing->observations) {
    const Measurement& value = observation.value;
    if (value.failure == Failure::kWrong ||
        (value.failure != Failure::kNone && (host == nullptr || value.host == *host))) {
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
  return refusal.If(input.standings.IsBanned(entry.kernel->id.op, entry.kernel->name),
                    [] { return "banned by an operator"; }) ||
         refusal.If(quarantine != nullptr, [&] { return "quarantined: " + *quarantine; }) ||
         refusal.If(failure != nullptr, [&] {
           return absl::StrCat("failed verification on ", failure->host, ": ", failure->reason);
         });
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

}  // namespace

bool Admits(const RankInput& input, const RankEntry& entry, std::string* reason) {
  const Refusal refusal(reason);
  if (RefusedByRecord(input, entry, refusal) ||
      !WithinLimits(*entry.kernel, input.problem, reason) ||
      RefusedByRequirements(input.requirements, entry, refusal)) {
    return false;
  }
  const int64_t memory = SaturatingAdd(input.problem.TrafficBytes(), entry.workspace_bytes);
  return !refusal.If(memory > entry.site->memory_bytes, [&] {
    return absl::StrCat("needs ", FormatBytes(memory), " of memory, above the limit of ",
                        FormatBytes(entry.site->memory_bytes), " on ", entry.site->device);
  });
}

}  // namespace kjudge
