#include "server/records/findings.h"

#include <ctime>

#include "kernels/base/hash.h"
#include "kernels/core/ops/external.h"
#include "kernels/core/spelling.h"

namespace kjudge {

Change CheckChange(const Witness& witness, const ImplId& kernel, Failure failure,
                   const std::string& reason) {
  if (failure == Failure::kNone) return {EdgeCheck{witness.device_class, kernel}};
  return {Quarantine{kernel, witness.host, reason, std::time(nullptr)}};
}

std::optional<CheckedProblem> ProblemNamedIn(const std::string& quarantine_reason) {
  constexpr std::string_view kBefore = " on ";
  const size_t at = quarantine_reason.rfind(kBefore);
  if (at == std::string::npos) return std::nullopt;
  absl::StatusOr<CheckedProblem> problem =
      ParseProblem(quarantine_reason.substr(at + kBefore.size()));
  return problem.ok() ? std::optional(*std::move(problem)) : std::nullopt;
}

void AddRunChanges(const Witness& witness, const std::string& problem_key,
                   std::vector<Finding> findings, const std::optional<Finding>& anchor,
                   std::vector<Change>& changes) {
  const uint64_t run = RandomId();
  for (auto& [kernel, value] : findings) {
    // An external variant is often right for some shapes and not for others.
    const bool untrusted = value.failure == Failure::kWrong && !IsExternalOp(kernel.op);
    if (untrusted || value.failure == Failure::kCrash || value.failure == Failure::kHang) {
      changes.push_back(CheckChange(witness, kernel, value.failure,
                                    absl::StrCat(value.reason, " on ", problem_key)));
    }
    value.host = witness.host;
    value.run = run;
    value.unix_seconds = std::time(nullptr);
    KeyedMeasurement measurement{witness.device_class, problem_key, std::move(kernel), std::nullopt,
                                 std::move(value)};
    // A ratio holds only between timings that were taken alike.
    if (anchor && anchor->second.contended == measurement.value.contended) {
      measurement.anchor = anchor->first;
      measurement.value.anchor_ns = anchor->second.median_ns;
    }
    changes.push_back({std::move(measurement)});
  }
}

}  // namespace kjudge
