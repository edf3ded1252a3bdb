#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "kernels/core/spelling.h"

namespace kjudge {
namespace {

Action BanOrUnban(Flags& flags, const std::string& summary, bool lift) {
  flags.Describe(summary, "matmul blis/gemm-t1");
  flags.Words(Flags::kOneOrMore, "OP_AND_NAME", "An op, then a kernel's name");
  return [lift](const Invocation& call) -> absl::Status {
    const std::vector<std::string>& words = call.flags.words;
    if (words.size() != 2)
      return Invalid(lift ? "unban" : "ban", " needs an op, then a kernel's name");
    KJ_RETURN_IF_ERROR(lift ? call.client.Unban(words[0], words[1])
                            : call.client.Ban(words[0], words[1]));
    call.out.Done(lift ? "unbanned" : "banned", words[0], words[1]);
    return absl::OkStatus();
  };
}

}  // namespace

Action PinCommand(Flags& flags) {
  flags.Describe("Put a kernel first for a problem", "matmul f32:64x64 f32:64x64 blis/gemm-t1");
  flags.Words(Flags::kOneOrMore, "PROBLEM_AND_NAME", "A problem, then a kernel's name");
  return [](const Invocation& call) -> absl::Status {
    const std::vector<std::string>& words = call.flags.words;
    if (words.size() < 2) return Invalid("pin needs a problem, then a kernel's name");
    KJ_ASSIGN_OR_RETURN(const CheckedProblem problem,
                        ParseProblem(absl::StrJoin(words.begin(), words.end() - 1, " ")));
    KJ_RETURN_IF_ERROR(call.client.Pin(problem, words.back()));
    call.out.Done("pinned", FormatProblem(problem), words.back());
    return absl::OkStatus();
  };
}

Action UnpinCommand(Flags& flags) {
  flags.Describe("Remove a problem's pin", "matmul f32:64x64 f32:64x64");
  flags.Words(Flags::kOneOrMore, "PROBLEM", "The problem");
  return [](const Invocation& call) -> absl::Status {
    KJ_ASSIGN_OR_RETURN(const CheckedProblem problem,
                        ParseProblem(absl::StrJoin(call.flags.words, " ")));
    KJ_RETURN_IF_ERROR(call.client.Unpin(problem));
    call.out.Done("unpinned", FormatProblem(problem));
    return absl::OkStatus();
  };
}

Action BanCommand(Flags& flags) { return BanOrUnban(flags, "Rule a kernel out", /*lift=*/false); }

Action UnbanCommand(Flags& flags) {
  return BanOrUnban(flags, "Lift a kernel's ban and quarantine", /*lift=*/true);
}

}  // namespace kjudge
