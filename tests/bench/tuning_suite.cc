#include "kernels/core/spelling.h"
#include "tests/bench/tuned_kernel.h"

namespace kjudge {

// A row's baseline is what tuning may cost: a second, and 300 runs of the winner. `second_pick` is
// the time of an independent tuning's pick over the first's.
absl::Status TuningSuite(const BenchOptions& options, const EmitRow& emit) {
  KJ_ASSIGN_OR_RETURN(const std::vector<WorkloadRow> rows, ReadRows(options.workloads));
  Tuner first_tuner(options.threads);
  Tuner second_tuner(options.threads);
  for (const WorkloadRow& row : rows) {
    KJ_ASSIGN_OR_RETURN(TunedKernel first, first_tuner.Tune(row.problem));
    KJ_ASSIGN_OR_RETURN(TunedKernel second, second_tuner.Tune(row.problem));
    const Candidate& winner = first.kernel.candidate();
    double second_pick = 1;
    if (second.kernel.candidate().impl_id != winner.impl_id) {
      KJ_ASSIGN_OR_RETURN(Scratch scratch, Scratch::For(row.problem, 5));
      KJ_ASSIGN_OR_RETURN(Timed one, first.CheckedCall(scratch));
      std::vector<Timed> other(1);
      KJ_ASSIGN_OR_RETURN(other[0], second.CheckedCall(scratch));
      Interleave(one, other, 1e9);
      second_pick = other[0].median() / one.median();
    }
    emit({.name = FormatProblem(row.problem),
          .ours_ns = first.tuning_ns,
          .baseline = "1 s and 300 runs",
          .baseline_ns = 1e9 + (300 * static_cast<double>(winner.total_ns)),
          .kernel = winner.name,
          .figures = {{"second_pick", second_pick}}});
  }
  return absl::OkStatus();
}

}  // namespace kjudge
