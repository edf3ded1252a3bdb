#include "server/sharing/variant_records.h"

#include "server/sharing/lease_results.h"

namespace kjudge {

VariantRecord::VariantRecord(const KernelInfo& variant, const CombinedTimings& timings,
                             const Standings& standings, const Verdicts& verdicts)
    : name(&variant.name),
      timing(FindTiming(timings, variant.id)),
      timed(timing != nullptr && timing->timed),
      banned(standings.IsBanned(variant.id.op, variant.name)),
      unusable(timed ? nullptr : standings.AnyQuarantineOf(variant.id)) {
  const VariantVerdict* verdict = verdicts.On(variant.id);
  judged = verdict != nullptr || verdicts.context == 0;
  if (verdict != nullptr && verdict->ruling == Ruling::kFailed) unusable = &verdict->reason;
  unchecked = verdict != nullptr && verdict->ruling == Ruling::kUnchecked;
  if (timing == nullptr || !timing->failed) return;
  for (const Observation& observation : timing->observations) {
    const Measurement& value = observation.value;
    if (value.failure == Failure::kNone) continue;
    if (!judged && IsVerdict(value)) {
      timed = false;  // It failed in another context, and gets a fresh trial in this one.
      continue;
    }
    unusable = &value.reason;
    wrong = value.failure == Failure::kWrong;
  }
}

VariantRecords::VariantRecords(const Contest& contest, const Index& index)
    : timings_(Combine(index.Observations(contest.catalogue->class_name(), contest.problem))),
      verdicts_(OwnVerdicts(contest, index)) {
  records_.reserve(contest.catalogue->kernels().size());
  for (const KernelInfo& variant : contest.catalogue->kernels())
    records_.emplace_back(variant, timings_, index.standings(), verdicts_);
}

}  // namespace kjudge
