#include <iostream>

#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/table.h"
#include "kernels/base/checked_math.h"
#include "kernels/base/files.h"
#include "kernels/core/graph.h"

namespace kjudge {
namespace {

void PrintNodes(const GraphPlan& plan) {
  Table table({"value", "inputs", "problem", "kernel", "device", ">time", "evidence"});
  for (const PlannedNode& node : plan.nodes) {
    std::vector<std::string> row = {node.value, absl::StrJoin(node.inputs, " "), node.list.problem};
    if (node.list.candidates.empty()) {
      row.emplace_back("(none)");
    } else {
      const Candidate& pick = node.list.candidates[0];
      row.insert(row.end(), {pick.name, pick.device, TimeOrDash(pick.total_ns), EvidenceOf(pick)});
    }
    table.Add(std::move(row));
  }
  table.Print(std::cout);
}

void PrintDropped(const GraphPlan& plan) {
  Table table({"dropped cast", ">line", "why"});
  for (const DroppedCast& cast : plan.dropped)
    table.Add({cast.value, absl::StrCat(cast.line), cast.reason});
  table.PrintIfAny(std::cout);
}

void PrintChangedDTypes(const GraphPlan& plan) {
  Table table({"dtype changed", "from", "to"});
  for (const PlannedNode& node : plan.nodes) {
    if (node.dtype == node.written_dtype) continue;
    table.Add(
        {node.value, std::string(NameOf(node.written_dtype)), std::string(NameOf(node.dtype))});
  }
  table.PrintIfAny(std::cout);
}

void PrintTotal(const GraphPlan& plan) {
  int64_t total_ns = 0;
  size_t missing = 0;
  for (const PlannedNode& node : plan.nodes) {
    if (node.list.candidates.empty()) {
      ++missing;
    } else {
      total_ns = SaturatingAdd(total_ns, node.list.candidates[0].total_ns);
    }
  }
  const size_t counted = plan.nodes.size() - missing;
  std::cout << "\ntotal " << TimeOrDash(total_ns) << " for " << counted
            << (counted == 1 ? " node" : " nodes");
  if (missing > 0) std::cout << ", leaving out " << missing << " with no kernel";
  std::cout << "\n";
}

Json NodeJson(const PlannedNode& node) {
  Json object = {{"value", node.value},
                 {"inputs", node.inputs},
                 {"dtype", std::string(NameOf(node.dtype))},
                 {"written_dtype", std::string(NameOf(node.written_dtype))},
                 {"dtype_changed", node.dtype != node.written_dtype}};
  object.update(ListJson(node.list, Detail::kRejections));
  return object;
}

absl::Status PlanAndShow(const Invocation& call, Fusion fusion) {
  const std::string path = PathOrStandardInput(call.flags.words[0]);
  KJ_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kGraphFile));
  // Checked here too, so that an error names the file and needs no daemon.
  KJ_RETURN_IF_ERROR(ParseGraph(text, path).status());
  KJ_ASSIGN_OR_RETURN(const Constraints constraints, call.flags.ToConstraints());
  KJ_ASSIGN_OR_RETURN(const GraphPlan plan, call.client.Plan(text, fusion, constraints));
  if (call.out.json()) {
    for (const PlannedNode& node : plan.nodes) call.out.Emit(NodeJson(node));
  } else {
    for (const auto print : {PrintNodes, PrintDropped, PrintChangedDTypes, PrintTotal}) print(plan);
  }
  std::vector<absl::Status> missing;
  for (const PlannedNode& node : plan.nodes) {
    if (node.list.candidates.empty())
      missing.push_back(Located(absl::NotFoundError(node.list.no_kernel), path, ":", node.line));
  }
  return JoinErrors(missing);
}

}  // namespace

Action PlanCommand(Flags& flags) {
  flags.Describe("Fuse a graph's casts, and pick a kernel for each node",
                 "graph.txt --fuse relaxed\n\n"
                 "where graph.txt has:\n  x = f32:4\n  h = cast x to=bf16\n  y = neg h");
  flags.Words(Flags::kOne, "GRAPH", "A file with a value a line, or - for standard input");
  const std::string* fuse = flags.Choice(
      "--fuse", "MODE", {"exact", "off", "relaxed"},
      "exact (default) keeps dtypes and rounding; relaxed may change them; off drops no cast");
  flags.AddConstraints();
  flags.AddDeviceClass();
  return [fuse](const Invocation& call) {
    if (*fuse == "off") return PlanAndShow(call, Fusion::kOff);
    return PlanAndShow(call, *fuse == "relaxed" ? Fusion::kRelaxed : Fusion::kExact);
  };
}

}  // namespace kjudge
