#include "server/report/inventory.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "kernels/base/text.h"
#include "kernels/core/ops/external.h"
#include "kernels/core/spelling.h"
#include "server/records/stored_classes.h"
#include "server/report/rule_listing.h"

namespace kjudge {
namespace {

// Gathers the problems that pass a filter, from one part of the index at a time.
class ProblemGatherer {
 public:
  ProblemGatherer(const Ledger& ledger, const std::string& op, const std::string& device_class)
      : ledger_(ledger), op_(op), device_class_(device_class) {}

  std::vector<ListedProblem> Gather() && {
    for (const std::string& name : ClassNames()) AddMeasured(name);
    AddUnmeasured<UntimedPick>();
    AddUnmeasured<Verdicts>();
    AddUnmeasured<RetimeOrder>();
    const auto place = [](const ListedProblem& p) { return std::tie(p.key, p.device_class); };
    std::ranges::sort(problems_, {}, place);
    problems_.erase(std::ranges::unique(problems_, {}, place).begin(), problems_.end());
    return std::move(problems_);
  }

 private:
  bool WantsClass(const std::string& name) const {
    return device_class_.empty() || name == device_class_;
  }
  bool WantsProblem(const std::string& key) const { return op_.empty() || OpOfKey(key) == op_; }

  std::vector<std::string> ClassNames() const {
    const Ledger::View view = ledger_.Read();
    std::vector<std::string> names;
    for (const auto& [name, entry] : view.index.classes()) {
      if (WantsClass(name)) names.push_back(name);
    }
    return names;
  }

  void AddMeasured(const std::string& name) {
    const Ledger::View view = ledger_.Read();
    const auto found = view.index.classes().find(name);
    if (found == view.index.classes().end()) return;
    for (const auto& [key, entry] : found->second.problems) {
      if (WantsProblem(key)) problems_.push_back({key, name, std::ssize(entry.observations)});
    }
  }

  template <TableFact Kind>
  void AddUnmeasured() {
    const Ledger::View view = ledger_.Read();
    for (const Kind& fact : view.index.table<Kind>().facts()) {
      if (WantsClass(fact.device_class) && WantsProblem(fact.problem) &&
          view.index.FindProblem(fact.device_class, fact.problem) == nullptr)
        problems_.push_back({fact.problem, fact.device_class});
    }
  }

  const Ledger& ledger_;
  const std::string& op_;
  const std::string& device_class_;
  std::vector<ListedProblem> problems_;
};

std::vector<SharedCatalogue> EveryCatalogue(const Index& index) {
  std::vector<SharedCatalogue> catalogues;
  for (const auto& [name, entry] : index.classes()) {
    for (const StoredCatalogue& stored : entry.catalogues) catalogues.push_back(stored.catalogue);
  }
  for (const auto& [op, entry] : index.sharing().ops()) {
    for (const StoredDeclaration& stored : entry.declarations)
      catalogues.push_back(stored.catalogue);
  }
  return catalogues;
}

void CountKernelsOfOps(const Ledger& ledger, const std::string& device_class,
                       std::map<std::string, ListedOp>& ops) {
  const std::vector<SharedCatalogue> catalogues = EveryCatalogue(ledger.Read().index);
  std::set<std::pair<absl::string_view, absl::string_view>> counted;
  for (const SharedCatalogue& catalogue : catalogues) {
    if (!device_class.empty() && catalogue->class_name() != device_class) continue;
    for (const KernelInfo& kernel : catalogue->kernels()) {
      ListedOp& op = ops[kernel.id.op];
      op.device_classes.insert(catalogue->class_name());
      if (counted.emplace(kernel.id.op, kernel.name).second) ++op.kernels;
    }
  }
}

absl::Status CheckOpIsStored(const std::string& op, const Index& index) {
  if (!IsExternalOp(op) || index.sharing().ops().contains(op)) return absl::OkStatus();
  std::vector<std::string> known;
  for (const auto& [name, entry] : index.sharing().ops()) known.push_back(name);
  return Error(absl::StatusCode::kNotFound, "the store has no op ", Quoted(op),
               Suggestion(op, known), "; `kjudge ops` lists those that it has");
}

absl::StatusOr<Answer> RankListed(const ListedProblem& listed, const Requirements& requirements,
                                  const Dispatcher& dispatcher) {
  KJ_ASSIGN_OR_RETURN(const CheckedProblem problem, ParseProblem(listed.key));
  const Constraints constraints{requirements, {{.device_class = listed.device_class}}};
  return dispatcher.Rank(problem, constraints, {}, Detail::kRetained, ForListing{});
}

}  // namespace

std::vector<ListedOp> ListOps(const Ledger& ledger, const std::string& device_class) {
  std::map<std::string, ListedOp> ops;
  CountKernelsOfOps(ledger, device_class, ops);
  const std::vector<ListedProblem> problems = ProblemGatherer(ledger, "", device_class).Gather();
  absl::string_view last_key;
  for (const ListedProblem& problem : problems) {
    ListedOp& op = ops[std::string(OpOfKey(problem.key))];
    op.device_classes.insert(problem.device_class);
    op.measurements += problem.measurements;
    if (std::exchange(last_key, problem.key) != problem.key) ++op.problems;
  }
  // A rule belongs to no class.
  for (const ListedRule& rule : ListRules(ledger, "")) {
    if (device_class.empty() || ops.contains(rule.op)) ++ops[rule.op].rules;
  }
  std::vector<ListedOp> listed;
  listed.reserve(ops.size());
  for (auto& [name, op] : ops) listed.emplace_back(std::move(op)).name = name;
  return listed;
}

absl::StatusOr<std::vector<ListedProblem>> ListProblems(const Ledger& ledger, const std::string& op,
                                                        const std::string& device_class) {
  std::vector<ListedProblem> problems = ProblemGatherer(ledger, op, device_class).Gather();
  if (problems.empty()) KJ_RETURN_IF_ERROR(CheckOpIsStored(op, ledger.Read().index));
  return problems;
}

ListedPick PickOf(const ListedProblem& problem, const Requirements& requirements,
                  const Ledger& ledger, const Dispatcher& dispatcher) {
  ListedPick pick;
  absl::StatusOr<Answer> answer = RankListed(problem, requirements, dispatcher);
  if (!answer.ok()) {
    pick.no_kernel = std::string(answer.status().message());
  } else if (answer->list.candidates.empty()) {
    pick.no_kernel = std::move(answer->list.no_kernel);
  } else {
    pick.winner = std::move(answer->list.candidates[0]);
  }
  const Ledger::View view = ledger.Read();
  if (const Pin* pin = view.index.table<Pin>().Find({problem.key})) pick.pin = pin->name;
  return pick;
}

}  // namespace kjudge
