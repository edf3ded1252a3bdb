#include <algorithm>
#include <cmath>
#include <iostream>

#include "kernels/base/host.h"
#include "kernels/core/spelling.h"
#include "tests/bench/tuned_kernel.h"

namespace kjudge {
namespace {

// Only those that give the right answer count.
std::vector<Timed> BaselinesFor(const CheckedProblem& problem, Scratch& scratch, int budget) {
  const BaselineOperands operands{problem, scratch.inputs(), scratch.output().data()};
  std::vector<Baseline> all;
  for (int threads = 1;; threads = std::min(2 * threads, budget)) {
    AddGemmBaselines(operands, threads, all);
    AddOneDnnPrimitive(operands, threads, all);
    if (threads == budget) break;
  }
  std::vector<Timed> correct;
  for (Baseline& baseline : all) {
    scratch.PoisonOutput();
    baseline.call();
    const Verdict verdict = scratch.Inspect(1e-4 + (2 * RoundingErrorOf(problem.output().dtype)));
    if (verdict.passed()) {
      correct.push_back({std::move(baseline)});
    } else {
      std::cerr << "skipped the baseline " << baseline.name << ": it " << verdict.reason << "\n";
    }
  }
  return correct;
}

absl::StatusOr<BenchRow> MeasureRow(TunedKernel& tuned, int threads) {
  const CheckedProblem& problem = tuned.problem;
  KJ_ASSIGN_OR_RETURN(Scratch scratch, Scratch::For(problem, 5));
  KJ_ASSIGN_OR_RETURN(Timed ours, tuned.CheckedCall(scratch));
  std::vector<Timed> baselines = BaselinesFor(problem, scratch, std::min(threads, UsableCpus()));
  Interleave(ours, baselines, 1.3);
  BenchRow row{.name = FormatProblem(problem), .ours_ns = ours.median(), .kernel = ours.work.name};
  if (!baselines.empty()) {
    const Timed& best = *std::ranges::min_element(baselines, {}, &Timed::median);
    row.baseline = best.work.name;
    row.baseline_ns = best.median();
  }
  return row;
}

}  // namespace

absl::Status KernelsSuite(const BenchOptions& options, const EmitRow& emit) {
  KJ_ASSIGN_OR_RETURN(const std::vector<WorkloadRow> rows, ReadRows(options.workloads));
  Tuner tuner(options.threads);
  for (const WorkloadRow& row : rows) {
    absl::StatusOr<TunedKernel> tuned = tuner.Tune(row.problem);
    if (absl::IsNotFound(tuned.status())) {
      std::cerr << "skipped " << FormatProblem(row.problem) << ": " << tuned.status().message()
                << "\n";
      continue;
    }
    KJ_RETURN_IF_ERROR(tuned.status());
    KJ_ASSIGN_OR_RETURN(BenchRow measured, MeasureRow(*tuned, tuned->threads));
    measured.figures = {{"calls", static_cast<double>(row.calls)},
                        {"tuning_ms", std::round(tuned->tuning_ns / 1e6)}};
    emit(measured);
  }
  return absl::OkStatus();
}

}  // namespace kjudge
