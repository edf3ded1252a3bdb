#include <algorithm>
#include <span>

#include "absl/strings/match.h"
#include "client/cli/commands.h"
#include "client/cli/files/npy.h"
#include "client/local/local_executor.h"
#include "kernels/base/text.h"
#include "kernels/core/op.h"
#include "kernels/core/ops/external.h"
#include "kernels/core/spelling.h"

namespace kjudge {
namespace {

struct RunFlags {
  std::string output;
  bool local;
  std::string kernel;
};

bool IsAttributeWord(const std::string& word) {
  return absl::StrContains(word, '=') && !absl::StrContains(word, '/') &&
         !absl::EndsWithIgnoreCase(word, ".npy");
}

absl::StatusOr<Candidate> RunAsAsked(const Invocation& call, const RunFlags& asked,
                                     const Query& query, std::span<const InputBuffer> inputs,
                                     OutputBuffer output) {
  if (!asked.kernel.empty()) KJ_RETURN_IF_ERROR(CheckName("--kernel", asked.kernel));
  RunOptions options;
  if (std::ranges::count(asked.kernel, '/') > 2) {
    KJ_ASSIGN_OR_RETURN(options.impl_id, ParseImplId(asked.kernel));
  } else {
    options.kernel = asked.kernel;
  }
  if (!asked.local) return call.client.Run(query, inputs, output, options);
  const std::vector<Placement>& placements = query.constraints().placements;
  if (placements.size() > 1) return Invalid("--local runs on one device, so give --on once");
  KJ_ASSIGN_OR_RETURN(
      const LocalExecutor executor,
      LocalExecutor::Create(call.client, placements.empty() ? "cpu" : placements[0].device));
  return options.impl_id ? executor.Run(query, inputs, output, *options.impl_id)
                         : executor.Run(query, inputs, output, options.kernel);
}

absl::Status RunOnFiles(const Invocation& call, const RunFlags& asked) {
  Problem problem{.op = call.flags.words[0]};
  if (IsExternalOp(problem.op) && !absl::EndsWithIgnoreCase(problem.op, ".npy")) {
    return Invalid(problem.op, " is an external op, which only the client that declares it runs");
  }
  KJ_RETURN_IF_ERROR(FindOp(problem.op).status());
  std::vector<Mapping> memory;
  std::vector<InputBuffer> inputs;
  for (const std::string& word : std::span(call.flags.words).subspan(1)) {
    if (IsAttributeWord(word)) {
      KJ_RETURN_IF_ERROR(ParseAttributeWord(word, problem.attributes));
      continue;
    }
    KJ_ASSIGN_OR_RETURN(NpyArray array, ReadNpy(word));
    problem.inputs.push_back(array.operand);
    inputs.emplace_back(memory.emplace_back(std::move(array.data)).bytes());
  }
  KJ_ASSIGN_OR_RETURN(Constraints constraints, call.flags.ToConstraints());
  KJ_ASSIGN_OR_RETURN(const Query query, Query::From(std::move(problem), std::move(constraints)));
  const Operand& result = query.problem().output();
  const absl::StatusOr<Mapping> output = Mapping::Anonymous(DenseBytes(result));
  if (!output.ok())
    return Invalid("the output ", FormatShape(result.shape),
                   " is past this machine's memory limit: ", output.status().message());
  KJ_ASSIGN_OR_RETURN(const Candidate ran, RunAsAsked(call, asked, query, inputs, output->bytes()));
  KJ_RETURN_IF_ERROR(WriteNpy(asked.output, result, output->bytes()));
  call.out.Emit({{"problem", FormatProblem(query.problem())},
                 {"impl_id", ImplIdJson(ran.impl_id)},
                 {"name", ran.name},
                 {"device", ran.device},
                 {"local", asked.local},
                 {"output", asked.output}});
  call.out.text() << "ran " << ran.name << " (" << FormatImplId(ran.impl_id) << ") "
                  << (asked.local ? "in this process, on " : "on the daemon's ") << ran.device
                  << "\nwrote " << NameOf(result.dtype) << ":" << FormatShape(result.shape)
                  << " to " << asked.output << "\n";
  return absl::OkStatus();
}

}  // namespace

Action RunCommand(Flags& flags) {
  flags.Describe("Run the pick on .npy files", "sum x.npy axes=1 -o y.npy");
  flags.Words(Flags::kOneOrMore, "OP_AND_INPUTS",
              "An op, a .npy file for each input, and attributes as NAME=VALUE");
  const std::string* output = flags.RequiredOutput("The .npy file to write");
  const bool* local = flags.Switch("--local", "Run in this process, not on the daemon");
  const std::string* kernel =
      flags.Text("--kernel", "NAME", "Run the kernel with this name or ImplId, whatever its rank");
  flags.AddConstraints();
  flags.AddJob();
  flags.AddLock();
  return [=](const Invocation& call) { return RunOnFiles(call, {*output, *local, *kernel}); };
}

}  // namespace kjudge
