#include <iostream>
#include <span>

#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "client/cli/commands.h"
#include "client/cli/kept_picks.h"
#include "client/cli/listing.h"
#include "client/cli/shell_words.h"
#include "client/cli/table.h"
#include "client/transport/rule_calls.h"
#include "kernels/base/text.h"
#include "kernels/core/ops/external.h"
#include "kernels/core/spelling.h"
#include "proto/convert.h"

namespace kjudge {
namespace {

using StoredRule = v1::ListRulesResponse::Rule;

std::string KindOfRule(const StoredRule& rule) {
  if (rule.kind() == StoredRule::KIND_PIN) return "pin";
  return rule.kind() == StoredRule::KIND_BAN ? "ban" : "quarantine";
}

std::string NameOrRevision(const StoredRule& rule) {
  return rule.name().empty() ? FormatRevision(rule.impl_id().kernel_revision_hash()) : rule.name();
}

std::string UndoCommandFor(const StoredRule& rule) {
  return rule.kind() == StoredRule::KIND_PIN
             ? CommandToPaste("unpin", WordsOfProblem(rule.problem()))
             : CommandToPaste("unban", {rule.op(), NameOrRevision(rule)});
}

// Empty for a rule that has no time.
std::string WhenSet(const StoredRule& rule) {
  if (rule.unix_seconds() == 0) return "";
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixSeconds(rule.unix_seconds()),
                          absl::UTCTimeZone());
}

absl::Status EmitRule(const Output& out, const StoredRule& rule) {
  Json impl_id;
  if (rule.has_impl_id()) {
    KJ_ASSIGN_OR_RETURN(const ImplId id, FromProto(rule.impl_id()));
    impl_id = ImplIdJson(id);
  }
  out.Emit({{"rule", KindOfRule(rule)},
            {"op", rule.op()},
            {"problem", TextOrNull(rule.problem())},
            {"name", TextOrNull(rule.name())},
            {"impl_id", impl_id},
            {"who", TextOrNull(rule.who())},
            {"authenticated", rule.authenticated()},
            {"when", TextOrNull(WhenSet(rule))},
            {"unix_seconds", rule.unix_seconds() == 0 ? Json() : Json(rule.unix_seconds())},
            {"reason", TextOrNull(rule.reason())},
            {"undo", UndoCommandFor(rule)}});
  return absl::OkStatus();
}

std::vector<std::string> RowOfRule(const StoredRule& rule) {
  std::vector<std::string> row = {
      KindOfRule(rule),     rule.problem().empty() ? rule.op() : rule.problem(),
      NameOrRevision(rule), rule.who(),
      WhenSet(rule),        rule.reason(),
      UndoCommandFor(rule)};
  for (std::string& cell : row) {
    if (cell.empty()) cell = "-";
  }
  return row;
}

absl::Status ShowRules(const Invocation& call) {
  v1::ListRulesRequest request;
  if (!call.flags.words.empty()) {
    KJ_ASSIGN_OR_RETURN(*request.mutable_op(), OwnOpName(call.flags.words[0]));
  }
  Table table({"rule", "for", "kernel", "who", "when", "reason", "to undo"});
  const auto take = [&](const v1::ListRulesResponse& part) -> absl::Status {
    for (const StoredRule& rule : part.rules()) {
      if (call.out.json()) {
        KJ_RETURN_IF_ERROR(EmitRule(call.out, rule));
      } else {
        table.Add(RowOfRule(rule));
      }
    }
    return absl::OkStatus();
  };
  KJ_RETURN_IF_ERROR(ReadListing(call.client, &v1::Inventory::Stub::ListRules, request, take));
  table.Print(call.out.text());
  return absl::OkStatus();
}

// A mistyped shape would otherwise look like an undo.
void WarnIfNothingLifted(const v1::Acknowledgement& reply, const std::string& what) {
  if (reply.nothing_to_lift())
    std::cerr << "kjudge: " << Printable(what) << "; `kjudge rules` lists the rules\n";
}

// An empty `kernel` removes the pin.
absl::Status PinAndNameJobs(const Invocation& call, std::span<const std::string> problem_words,
                            const std::string& kernel, const std::string& reason) {
  KJ_ASSIGN_OR_RETURN(const CheckedProblem problem,
                      ParseProblem(absl::StrJoin(problem_words, " ")));
  KJ_ASSIGN_OR_RETURN(const v1::Acknowledgement reply,
                      SendPin(call.client.connection(), problem, kernel, reason));
  const std::string subject = FormatProblem(problem);
  const std::string done = kernel.empty() ? "unpinned" : "pinned";
  WarnIfNothingLifted(reply, subject + " had no pin");
  // Asked afterwards, so that no job takes the old pick unnamed.
  absl::StatusOr<KeptPicksByProblem> read = ReadKeptPicks(call.client, {&problem, 1});
  if (!read.ok()) return Located(read.status(), done, ", but the jobs could not be listed");
  KeptPicks& kept = (*read)[ProblemKey(problem)];
  std::erase_if(kept, [&kernel](const KeptByJob& pick) { return pick.name == kernel; });
  if (call.out.json()) {
    call.out.Emit({{"done", done},
                   {"subject", subject},
                   {"name", TextOrNull(kernel)},
                   {"jobs", KeptPicksJson(kept, kernel)}});
  } else {
    call.out.Done(done, subject, kernel);
    PrintKeptPicks(call.out, kept, kernel);
  }
  return absl::OkStatus();
}

const std::string* AddReasonFlag(Flags& flags) {
  return flags.Text("--reason", "TEXT", "Why, for `kjudge rules` to show");
}

}  // namespace

Action RulesCommand(Flags& flags) {
  flags.Describe("List the pins, bans and quarantines, and how to undo each", "matmul");
  flags.Words(Flags::kAtMostOne, "OP", "Only this op's");
  return ShowRules;
}

Action PinCommand(Flags& flags) {
  flags.Describe("Put a kernel first for a problem", "matmul f32:64x64 f32:64x64 blis/gemm-t1");
  flags.Words(Flags::kOneOrMore, "PROBLEM_AND_NAME", "A problem, then a kernel's name");
  return [reason = AddReasonFlag(flags)](const Invocation& call) -> absl::Status {
    const std::span<const std::string> words = call.flags.words;
    if (words.size() < 2) return Invalid("pin needs a problem, then a kernel's name");
    KJ_RETURN_IF_ERROR(CheckName("the kernel's name", words.back()));
    return PinAndNameJobs(call, words.first(words.size() - 1), words.back(), *reason);
  };
}

Action UnpinCommand(Flags& flags) {
  flags.Describe("Remove a problem's pin", "matmul f32:64x64 f32:64x64");
  flags.Words(Flags::kOneOrMore, "PROBLEM", "The problem");
  return [](const Invocation& call) { return PinAndNameJobs(call, call.flags.words, "", ""); };
}

Action BanCommand(Flags& flags) {
  flags.Describe("Rule a kernel out", "matmul blis/gemm-t1 --reason 'slow on the new nodes'");
  flags.Words(Flags::kOneOrMore, "OP_AND_NAME", "An op, then a kernel's name");
  return [reason = AddReasonFlag(flags)](const Invocation& call) -> absl::Status {
    const std::vector<std::string>& words = call.flags.words;
    if (words.size() != 2) return Invalid("ban needs an op, then a kernel's name");
    KJ_RETURN_IF_ERROR(call.client.Ban(words[0], words[1], *reason));
    call.out.Done("banned", words[0], words[1]);
    return absl::OkStatus();
  };
}

Action UnbanCommand(Flags& flags) {
  flags.Describe("Lift a kernel's ban and quarantine", "matmul blis/gemm-t1");
  flags.Words(Flags::kOneOrMore, "OP_AND_NAME",
              "An op, then a kernel's name or a quarantined revision");
  return [](const Invocation& call) -> absl::Status {
    const std::vector<std::string>& words = call.flags.words;
    if (words.size() != 2) return Invalid("unban needs an op, then a kernel's name");
    KJ_ASSIGN_OR_RETURN(const v1::Acknowledgement reply,
                        SendUnban(call.client.connection(), words[0], words[1]));
    WarnIfNothingLifted(reply, words[1] + " had no ban, quarantine or failure");
    call.out.Done("unbanned", words[0], words[1]);
    return absl::OkStatus();
  };
}

}  // namespace kjudge
