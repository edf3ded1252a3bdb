#include <CLI/CLI.hpp>

#include "client/cli/commands.h"
#include "client/cli/listing.h"
#include "client/cli/table.h"
#include "kernels/base/text.h"
#include "kernels/core/ops/external.h"
#include "proto/convert.h"

namespace kjudge {
namespace {

using ProblemEntry = v1::ListProblemsResponse::Entry;

absl::Status SetClassFilter(const std::string& device_class, auto& request) {
  if (!device_class.empty()) KJ_RETURN_IF_ERROR(CheckName("--device-class", device_class));
  request.set_device_class(device_class);
  return absl::OkStatus();
}

absl::Status ShowOps(const Invocation& call, const std::string& device_class) {
  v1::ListOpsRequest request;
  KJ_RETURN_IF_ERROR(SetClassFilter(device_class, request));
  Table table({"op", "kind", ">kernels", ">problems", ">measurements", ">rules", ">classes"});
  const auto take = [&](const v1::ListOpsResponse& part) {
    for (const v1::ListOpsResponse::Op& op : part.ops()) {
      const bool external = IsExternalOp(op.name());
      const std::vector<std::string> classes(op.device_classes().begin(),
                                             op.device_classes().end());
      call.out.Emit({{"op", op.name()},
                     {"external", external},
                     {"kernels", op.kernels()},
                     {"problems", op.problems()},
                     {"measurements", op.measurements()},
                     {"rules", op.rules()},
                     {"device_classes", classes}});
      table.Add({op.name(), external ? "external" : "built-in", absl::StrCat(op.kernels()),
                 absl::StrCat(op.problems()), absl::StrCat(op.measurements()),
                 absl::StrCat(op.rules()), absl::StrCat(classes.size())});
    }
    return absl::OkStatus();
  };
  KJ_RETURN_IF_ERROR(ReadListing(call.client, &v1::Inventory::Stub::ListOps, request, take));
  table.Print(call.out.text());
  return absl::OkStatus();
}

Json ProblemJson(const ProblemEntry& entry, const std::optional<Candidate>& pick) {
  Json pick_json;
  if (pick) pick_json = ListJson({.candidates = {*pick}}, Detail::kRetained)["candidates"][0];
  return {{"problem", entry.problem()},
          {"device_class", entry.device_class()},
          {"measurements", entry.measurements()},
          {"pick", pick_json},
          {"no_kernel", TextOrNull(entry.no_kernel())},
          {"pin", TextOrNull(entry.pin())}};
}

std::vector<std::string> ProblemRow(const ProblemEntry& entry,
                                    const std::optional<Candidate>& pick) {
  std::string note = entry.no_kernel();
  if (pick && !entry.pin().empty())
    note = pick->name == entry.pin() ? "pinned" : "pinned " + entry.pin() + " cannot be used";
  return {entry.problem(),
          pick ? pick->name : "-",
          pick ? TimeOrDash(pick->total_ns) : "-",
          pick ? EvidenceOf(*pick) : "-",
          absl::StrCat(entry.measurements()),
          entry.device_class(),
          note};
}

absl::Status ShowProblems(const Invocation& call, const std::string& device_class) {
  v1::ListProblemsRequest request;
  if (!call.flags.words.empty()) {
    KJ_ASSIGN_OR_RETURN(*request.mutable_op(), OwnOpName(call.flags.words[0]));
  }
  KJ_RETURN_IF_ERROR(SetClassFilter(device_class, request));
  KJ_ASSIGN_OR_RETURN(const Constraints constraints, call.flags.ToConstraints());
  ToProto(constraints, request.mutable_constraints());
  Table table({"problem", "pick", ">total", "evidence", ">measurements", "device class", ""});
  const auto take = [&](const v1::ListProblemsResponse& part) -> absl::Status {
    for (const ProblemEntry& entry : part.problems()) {
      std::optional<Candidate> pick;
      if (entry.has_pick()) {
        KJ_ASSIGN_OR_RETURN(pick, FromProto(entry.pick()));
      }
      if (call.out.json()) {
        call.out.Emit(ProblemJson(entry, pick));
      } else {
        table.Add(ProblemRow(entry, pick));
      }
    }
    return absl::OkStatus();
  };
  KJ_RETURN_IF_ERROR(ReadListing(call.client, &v1::Inventory::Stub::ListProblems, request, take));
  table.Print(call.out.text());
  return absl::OkStatus();
}

}  // namespace

Action OpsCommand(Flags& flags) {
  flags.Describe("List the stored ops", "--device-class h100");
  return [device_class = flags.ClassFilter()](const Invocation& call) {
    return ShowOps(call, *device_class);
  };
}

Action ProblemsCommand(Flags& flags) {
  flags.Describe("List the stored problems, with their picks", "matmul");
  flags.Words(Flags::kAtMostOne, "OP", "Only this op's");
  flags.AddConstraints();
  flags.app().remove_option(flags.app().get_option("--on"));  // Each is ranked for its own class.
  return [device_class = flags.ClassFilter()](const Invocation& call) {
    return ShowProblems(call, *device_class);
  };
}

}  // namespace kjudge
