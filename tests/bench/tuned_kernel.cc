#include "tests/bench/tuned_kernel.h"

#include <iostream>

#include "kernels/base/host.h"

namespace kjudge {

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

absl::StatusOr<Timed> TunedKernel::CheckedCall(Scratch& scratch) {
  std::vector<InputBuffer> inputs;
  inputs.reserve(problem.inputs().size());
  for (size_t i = 0; i < problem.inputs().size(); ++i) {
    inputs.emplace_back(static_cast<const std::byte*>(scratch.inputs()[i]),
                        BufferBytes(problem.inputs()[i]));
  }
  const OutputBuffer output = scratch.output();
  scratch.PoisonOutput();
  KJ_RETURN_IF_ERROR(kernel.Run(inputs, output));
  if (const Verdict verdict = scratch.Inspect(kernel.candidate().error_bound); !verdict.passed())
    return absl::InternalError(verdict.reason);
  return Timed{{kernel.candidate().name,
                [this, inputs, output] { kernel.Run(inputs, output).IgnoreError(); }}};
}

absl::StatusOr<TunedKernel> Tuner::Tune(const CheckedProblem& problem) {
  if (daemon_.pid() == 0) KJ_RETURN_IF_ERROR(daemon_.Start());
  const Client client = daemon_.Connect();
  KJ_ASSIGN_OR_RETURN(const LocalExecutor executor, LocalExecutor::Create(client));
  KJ_ASSIGN_OR_RETURN(const Query query,
                      Query::From(problem, {.requirements = {.threads = threads_}}));
  absl::StatusOr<std::vector<TuneResult>> tuned;
  const double tuning_ns = TimeNs([&] { tuned = client.Tune({&problem, 1}, query.constraints()); });
  KJ_RETURN_IF_ERROR(tuned.status());
  if (const RankedList& list = tuned->at(0).list; list.candidates.empty())
    return absl::NotFoundError(list.no_kernel);
  KJ_ASSIGN_OR_RETURN(LocalKernel kernel, executor.Prepare(query));
  return TunedKernel{problem, std::move(kernel), query.constraints().requirements.threads,
                     tuning_ns};
}

}  // namespace kjudge
