#include "client/cli/job_summary.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "kernels/base/text.h"
#include "proto/convert_sharing.h"

namespace kjudge {
namespace {

double InSeconds(int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

std::string SecondsText(int64_t nanoseconds) {
  return absl::StrFormat("%.2f s", InSeconds(nanoseconds));
}

}  // namespace

Json SummaryJson(const v1::JobSummary& summary) {
  Json refusals = Json::array();
  for (const v1::JobSummary::Refusal& refusal : summary.refusals()) {
    refusals.push_back(
        {{"problem", refusal.problem()}, {"name", refusal.name()}, {"reason", refusal.reason()}});
  }
  return {{"tuned", summary.tuned()},
          {"predicted", summary.predicted()},
          {"reused", summary.reused()},
          {"untuned", summary.untuned()},
          {"refused", summary.refused()},
          {"refusals", refusals},
          {"tuning_seconds", InSeconds(summary.tuning_ns())},
          {"waiting_seconds", InSeconds(summary.waiting_ns())},
          {"tuning_seconds_saved", InSeconds(summary.tuning_saved_ns())},
          {"kernel_seconds_saved", InSeconds(summary.kernel_saved_ns())}};
}

void PrintSummary(const v1::JobSummary& summary, int most_refusals, std::ostream& out) {
  out << "  problems  " << summary.tuned() << " tuned, " << summary.predicted() << " predicted, "
      << summary.reused() << " reused";
  if (summary.untuned() > 0) out << ", " << summary.untuned() << " not tuned";
  out << "\n  spent     " << SecondsText(summary.tuning_ns()) << " tuning and "
      << SecondsText(summary.waiting_ns()) << " waiting, over all ranks"
      << "\n  saved     " << SecondsText(summary.tuning_saved_ns())
      << " of tuning: " << kTuningSavedMeans << "\n            "
      << SecondsText(summary.kernel_saved_ns()) << " of kernel time: " << kKernelSavedMeans
      << "\n  refused   " << summary.refused()
      << (summary.refused() == 1 ? " variant\n" : " variants\n");
  const int shown = std::min(summary.refusals_size(), most_refusals);
  for (int i = 0; i < shown; ++i) {
    const v1::JobSummary::Refusal& refusal = summary.refusals(i);
    out << "            "
        << Printable(
               absl::StrCat(refusal.name(), " for ", refusal.problem(), ": ", refusal.reason()))
        << "\n";
  }
  if (shown < summary.refusals_size()) out << "            and others, which job show lists\n";
}

}  // namespace kjudge
