#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/files/npy.h"
#include "client/cli/progress_bar.h"
#include "client/local/local_executor.h"
#include "kernels/base/host.h"
#include "kernels/base/text.h"
#include "kernels/core/graph.h"
#include "kernels/core/op.h"
#include "kernels/core/ops/external.h"
#include "kernels/core/spelling.h"
#include "kernels/core/workload.h"
#include "kernels/cpu/cpu_info.h"

namespace kjudge {
namespace {

absl::StatusOr<Constraints> ConstraintsOf(const Arguments& arguments) {
  if (arguments.threads.value_or(1) < 1) return Invalid("--threads must be 1 or more");
  Constraints constraints{.requirements = {.max_error = arguments.max_error,
                                           .deterministic = arguments.deterministic,
                                           .threads = arguments.threads.value_or(0)}};
  for (const std::string& device : arguments.on)
    constraints.placements.push_back({.device = absl::AsciiStrToLower(device)});
  if (!arguments.device_class.empty())
    constraints.placements.push_back({.device_class = arguments.device_class});
  return WithDefaults(std::move(constraints));
}

absl::Status JoinErrors(const std::vector<absl::Status>& errors) {
  constexpr size_t kShown = 10;
  std::string text;
  for (size_t i = 0; i < std::min(errors.size(), kShown); ++i)
    absl::StrAppend(&text, i > 0 ? "\n" : "", errors[i].message());
  if (errors.size() > kShown)
    absl::StrAppend(&text, "\nand ", errors.size() - kShown, " more bad lines");
  return Error(errors[0].code(), text);
}

std::string PathOrStandardInput(const std::string& word) {
  return word == "-" ? "/dev/stdin" : word;
}

absl::StatusOr<std::vector<CheckedProblem>> ProblemsOf(const Arguments& arguments) {
  std::vector<CheckedProblem> problems;
  if (arguments.workload.empty()) {
    KJ_ASSIGN_OR_RETURN(CheckedProblem problem, ParseProblem(absl::StrJoin(arguments.words, " ")));
    problems.push_back(std::move(problem));
    return problems;
  }
  const std::string path = PathOrStandardInput(arguments.workload);
  KJ_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  Workload workload = ParseWorkload(text, path);
  if (!workload.errors.empty()) return JoinErrors(workload.errors);
  if (workload.rows.empty()) return Invalid(path, " has no problems in it");
  for (WorkloadRow& row : workload.rows) problems.push_back(std::move(row.problem));
  return problems;
}

// Prints a list, and fails `outcome` if it has no kernel, so that the other problems still show.
void Show(const Invocation& call, const RankedList& list, Detail detail, const TuneResult* tuned,
          absl::Status& outcome) {
  call.printer.List(list, detail, tuned);
  if (!list.candidates.empty()) return;
  std::cerr << "kjudge: " << list.no_kernel << "\n";
  outcome = absl::NotFoundError("");
}

// A problem without a kernel is left for its list to report.
absl::Status StoreJobPicks(const Invocation& call, std::span<const CheckedProblem> problems,
                           const Constraints& constraints) {
  if (call.arguments.job.empty()) return absl::OkStatus();
  for (const CheckedProblem& problem : problems) {
    KJ_ASSIGN_OR_RETURN(const Query query, Query::From(problem, constraints));
    const absl::Status picked = call.client.Pick(query).status();
    if (!absl::IsNotFound(picked)) KJ_RETURN_IF_ERROR(picked);
  }
  return absl::OkStatus();
}

absl::Status ShowLocked(const Invocation& call, std::span<const CheckedProblem> problems,
                        Constraints constraints) {
  if (call.arguments.device_class.empty())
    constraints.placements = {{.device_class = DetectCpuClass().Name()}};
  absl::Status outcome;
  for (const CheckedProblem& problem : problems) {
    KJ_ASSIGN_OR_RETURN(const Query query, Query::From(problem, constraints));
    const auto picked = call.client.Pick(query);
    if (!absl::IsNotFound(picked.status())) KJ_RETURN_IF_ERROR(picked.status());
    const RankedList missing{.problem = FormatProblem(problem),
                             .no_kernel = std::string(picked.status().message())};
    Show(call, picked.ok() ? **picked : missing, Detail::kRejections, nullptr, outcome);
  }
  return outcome;
}

absl::Status RankAndShow(const Invocation& call, Detail detail) {
  KJ_ASSIGN_OR_RETURN(const std::vector<CheckedProblem> problems, ProblemsOf(call.arguments));
  KJ_ASSIGN_OR_RETURN(const Constraints constraints, ConstraintsOf(call.arguments));
  if (!call.arguments.lock_file.empty()) return ShowLocked(call, problems, constraints);
  if (detail != Detail::kExplained) KJ_RETURN_IF_ERROR(StoreJobPicks(call, problems, constraints));
  KJ_ASSIGN_OR_RETURN(const std::vector<RankedList> lists,
                      call.client.Rank(problems, constraints, detail));
  absl::Status outcome;
  for (const RankedList& list : lists) Show(call, list, detail, nullptr, outcome);
  return outcome;
}

bool IsAttributeWord(const std::string& word) {
  return absl::StrContains(word, '=') && !absl::StrContains(word, '/') &&
         !absl::EndsWithIgnoreCase(word, ".npy");
}

absl::StatusOr<Candidate> RunAsAsked(const Invocation& call, const Query& query,
                                     std::span<const InputBuffer> inputs, OutputBuffer output) {
  if (!call.arguments.kernel.empty())
    KJ_RETURN_IF_ERROR(CheckName("--kernel", call.arguments.kernel));
  if (!call.arguments.local)
    return call.client.Run(query, inputs, output, {.kernel = call.arguments.kernel});
  const std::vector<Placement>& placements = query.constraints().placements;
  if (placements.size() > 1) return Invalid("--local runs on one device, so give --on once");
  KJ_ASSIGN_OR_RETURN(
      const LocalExecutor executor,
      LocalExecutor::Create(call.client, placements.empty() ? "cpu" : placements[0].device));
  return executor.Run(query, inputs, output, call.arguments.kernel);
}

}  // namespace

absl::Status PickCommand(const Invocation& call) {
  return RankAndShow(call, call.arguments.all ? Detail::kAll : Detail::kRejections);
}

absl::Status ExplainCommand(const Invocation& call) {
  return RankAndShow(call, Detail::kExplained);
}

absl::Status TuneCommand(const Invocation& call) {
  KJ_ASSIGN_OR_RETURN(const std::vector<CheckedProblem> problems, ProblemsOf(call.arguments));
  KJ_ASSIGN_OR_RETURN(const Constraints constraints, ConstraintsOf(call.arguments));
  const ProgressBar bar(problems.size());
  absl::Status outcome;
  absl::Status stored;
  TuneOptions options{.force = call.arguments.force};
  if (call.arguments.budget) options.budget.emplace(*call.arguments.budget);
  options.on_progress = [&bar](size_t problem, const std::string& kernel) {
    bar.Show(problem, kernel);
  };
  options.on_result = [&](size_t index, const TuneResult& result) {
    bar.Clear();
    // Only a client can tune an external op, and a pick stored now would forestall that.
    if (!problems[index].external())
      stored.Update(StoreJobPicks(call, {&problems[index], 1}, constraints));
    Show(call, result.list, Detail::kRejections, &result, outcome);
  };
  KJ_RETURN_IF_ERROR(call.client.Tune(problems, constraints, options).status());
  KJ_RETURN_IF_ERROR(stored);
  return outcome;
}

absl::Status PlanCommand(const Invocation& call) {
  const std::string path = PathOrStandardInput(call.arguments.words[0]);
  KJ_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  // Checked here too, so that an error names the file and needs no daemon.
  KJ_RETURN_IF_ERROR(ParseGraph(text, path).status());
  KJ_ASSIGN_OR_RETURN(const Constraints constraints, ConstraintsOf(call.arguments));
  KJ_ASSIGN_OR_RETURN(const GraphPlan plan,
                      call.client.Plan(text, call.arguments.fusion, constraints));
  call.printer.Planned(plan);
  std::vector<absl::Status> missing;
  for (const PlannedNode& node : plan.nodes) {
    if (node.list.candidates.empty())
      missing.push_back(Located(absl::NotFoundError(node.list.no_kernel), path, ":", node.line));
  }
  return missing.empty() ? absl::OkStatus() : JoinErrors(missing);
}

absl::Status RunCommand(const Invocation& call) {
  const Arguments& arguments = call.arguments;
  Problem problem{.op = arguments.words[0]};
  if (IsExternalOp(problem.op) && !absl::EndsWithIgnoreCase(problem.op, ".npy")) {
    return Invalid(problem.op, " is an external op, which only the client that declares it runs");
  }
  KJ_RETURN_IF_ERROR(FindOp(problem.op).status());
  std::vector<Mapping> memory;
  std::vector<InputBuffer> inputs;
  for (const std::string& word : std::span(arguments.words).subspan(1)) {
    if (IsAttributeWord(word)) {
      KJ_RETURN_IF_ERROR(ParseAttributeWord(word, problem.attributes));
      continue;
    }
    KJ_ASSIGN_OR_RETURN(NpyArray array, ReadNpy(word));
    problem.inputs.push_back(array.operand);
    inputs.emplace_back(memory.emplace_back(std::move(array.data)).bytes());
  }
  KJ_ASSIGN_OR_RETURN(Constraints constraints, ConstraintsOf(arguments));
  KJ_ASSIGN_OR_RETURN(const Query query, Query::From(std::move(problem), std::move(constraints)));
  const Operand& result = query.problem().output();
  const absl::StatusOr<Mapping> output = Mapping::Anonymous(DenseBytes(result));
  if (!output.ok())
    return Invalid("the output ", FormatShape(result.shape),
                   " is past this machine's memory limit: ", output.status().message());
  KJ_ASSIGN_OR_RETURN(Candidate ran, RunAsAsked(call, query, inputs, output->bytes()));
  KJ_RETURN_IF_ERROR(WriteNpy(arguments.output, result, output->bytes()));
  call.printer.Ran({FormatProblem(query.problem()), std::move(ran), arguments.local,
                    arguments.output,
                    absl::StrCat(NameOf(result.dtype), ":", FormatShape(result.shape))});
  return absl::OkStatus();
}

}  // namespace kjudge
