#include <algorithm>
#include <cmath>
#include <iostream>
#include <random>

#include "client/local/local_executor.h"
#include "kernels/core/host.h"
#include "kernels/core/spelling.h"
#include "kernels/core/workload.h"
#include "kernels/judge/scratch.h"
#include "tests/bench/baselines.h"
#include "tests/bench/suite.h"
#include "tests/support/daemon_process.h"

namespace kjudge {
namespace {

struct Timed {
  Baseline work;
  std::vector<double> samples;

  // About two milliseconds of calls, after as many again to warm caches and wake threads.
  void Sample() {
    constexpr double kSampleNs = 2e6;
    const auto time_calls = [this](double each_ns) {
      const auto calls = static_cast<int64_t>(std::ceil(kSampleNs / std::max(each_ns, 1.0)));
      return TimeNs([&] {
               for (int64_t i = 0; i < calls; ++i) work.call();
             }) /
             static_cast<double>(calls);
    };
    const double known_ns = samples.empty() ? TimeNs(work.call) : samples.back();
    samples.push_back(time_calls(known_ns < 10 * kSampleNs ? time_calls(known_ns) : known_ns));
  }
  double median() const { return Median(samples); }
};

// Takes turns in a shuffled order. Baselines far behind the best one are dropped early.
void Interleave(Timed& ours, std::vector<Timed>& baselines) {
  constexpr int kRounds = 41;
  std::mt19937_64 random(4);
  // Short kernels get more rounds, so that one burst of noise cannot decide a row.
  const auto until = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  for (int round = 0; round < kRounds || std::chrono::steady_clock::now() < until; ++round) {
    std::vector<Timed*> order = {&ours};
    for (Timed& baseline : baselines) order.push_back(&baseline);
    std::ranges::shuffle(order, random);
    for (Timed* timed : order) timed->Sample();
    if (round < 2 || baselines.empty()) continue;
    const double best = std::ranges::min_element(baselines, {}, &Timed::median)->median();
    std::erase_if(baselines, [best](const Timed& baseline) {
      return std::ranges::min(baseline.samples) > 1.3 * best;
    });
  }
}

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

absl::StatusOr<BenchRow> MeasureRow(const Query& query, const LocalExecutor& executor) {
  const CheckedProblem& problem = query.problem();
  KJ_ASSIGN_OR_RETURN(LocalKernel kernel, executor.Prepare(query));
  KJ_ASSIGN_OR_RETURN(Scratch scratch, Scratch::For(problem, 5));
  std::vector<InputBuffer> inputs;
  inputs.reserve(problem.inputs().size());
  for (size_t i = 0; i < problem.inputs().size(); ++i) {
    inputs.emplace_back(static_cast<const std::byte*>(scratch.inputs()[i]),
                        BufferBytes(problem.inputs()[i]));
  }
  const OutputBuffer output = scratch.output();
  KJ_RETURN_IF_ERROR(kernel.Run(inputs, output));
  if (const Verdict verdict = scratch.Inspect(kernel.candidate().error_bound); !verdict.passed())
    return absl::InternalError(verdict.reason);

  Timed ours{{kernel.candidate().name, [&] { kernel.Run(inputs, output).IgnoreError(); }}};
  std::vector<Timed> baselines = BaselinesFor(
      problem, scratch, std::min(query.constraints().requirements.threads, UsableCpus()));
  Interleave(ours, baselines);
  BenchRow row{.name = FormatProblem(problem), .ours_ns = ours.median(), .kernel = ours.work.name};
  if (!baselines.empty()) {
    const Timed& best = *std::ranges::min_element(baselines, {}, &Timed::median);
    row.baseline = best.work.name;
    row.baseline_ns = best.median();
  }
  return row;
}

absl::StatusOr<std::vector<WorkloadRow>> ReadRows(const std::vector<std::string>& paths) {
  std::vector<WorkloadRow> rows;
  for (const std::string& path : paths) {
    KJ_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
    const Workload workload = ParseWorkload(text, path);
    for (const absl::Status& error : workload.errors)
      std::cerr << "skipped " << error.message() << "\n";
    rows.insert(rows.end(), workload.rows.begin(), workload.rows.end());
  }
  if (rows.empty()) return Invalid("there are no problems to time");
  return rows;
}

}  // namespace

absl::Status KernelsSuite(const BenchOptions& options, const EmitRow& emit) {
  KJ_ASSIGN_OR_RETURN(const std::vector<WorkloadRow> rows, ReadRows(options.workloads));
  DaemonProcess daemon;
  KJ_RETURN_IF_ERROR(daemon.Start());
  const Client client = daemon.Connect();
  KJ_ASSIGN_OR_RETURN(const LocalExecutor executor, LocalExecutor::Create(client));
  for (const WorkloadRow& row : rows) {
    KJ_ASSIGN_OR_RETURN(const Query query,
                        Query::From(row.problem, {.requirements = {.threads = options.threads}}));
    absl::StatusOr<std::vector<TuneResult>> tuned;
    const double tuning_ns =
        TimeNs([&] { tuned = client.Tune({&row.problem, 1}, query.constraints()); });
    KJ_RETURN_IF_ERROR(tuned.status());
    if (const RankedList& list = tuned->at(0).list; list.candidates.empty()) {
      std::cerr << "skipped " << list.problem << ": " << list.no_kernel << "\n";
      continue;
    }
    KJ_ASSIGN_OR_RETURN(BenchRow measured, MeasureRow(query, executor));
    measured.figures = {{"calls", static_cast<double>(row.calls)},
                        {"tuning_ms", std::round(tuning_ns / 1e6)}};
    emit(measured);
  }
  return absl::OkStatus();
}

}  // namespace kjudge
