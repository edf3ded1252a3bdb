#include "server/report/rule_listing.h"

#include "kernels/core/spelling.h"
#include "server/records/findings.h"

namespace kjudge {
namespace {

ListedRule AsListedRule(const Pin& pin) {
  return {ListedRule::Kind::kPin, std::string(OpOfKey(pin.problem)), pin.name, pin.origin,
          pin.problem};
}

ListedRule AsListedRule(const Ban& ban) {
  return {ListedRule::Kind::kBan, ban.op, ban.name, ban.origin};
}

ListedRule AsListedRule(const Quarantine& found) {
  return {.kind = ListedRule::Kind::kQuarantine,
          .op = found.kernel.op,
          .origin = {.who = found.host, .unix_seconds = found.unix_seconds, .reason = found.reason},
          .kernel = found.kernel};
}

template <TableFact Kind>
void AddRulesOf(const Index& index, const std::string& op, std::vector<ListedRule>& rules) {
  for (const Kind& fact : index.table<Kind>().facts()) {
    if (ListedRule rule = AsListedRule(fact); op.empty() || rule.op == op)
      rules.push_back(std::move(rule));
  }
}

// A found kernel is named only by its measurements, such as the one of its fault.
std::string FoundNameOn(const Index::ProblemEntry* entry, const ImplId& kernel) {
  if (entry == nullptr) return "";
  for (const Observation& observation : entry->observations) {
    if (*observation.kernel == kernel) return observation.value.found_name;
  }
  return "";
}

// One that `unban` knows it by, or else empty.
std::string NameOfQuarantined(const ImplId& kernel, const std::string& reason, const Index& index) {
  for (const StoredDeclaration& stored : index.sharing().DeclarationsOf(kernel.op)) {
    if (const KernelInfo* info = stored.catalogue->Find(kernel)) return info->name;
  }
  const std::optional<CheckedProblem> problem = ProblemNamedIn(reason);
  const std::string key = problem ? ProblemKey(*problem) : "";
  for (const auto& [device_class, entry] : index.classes()) {
    const std::string found_name = FoundNameOn(index.FindProblem(device_class, key), kernel);
    for (const StoredCatalogue& stored : entry.catalogues) {
      if (const auto info = stored.catalogue->Resolve(kernel, found_name)) return info->name;
    }
  }
  return "";
}

}  // namespace

std::vector<ListedRule> ListRules(const Ledger& ledger, const std::string& op) {
  std::vector<ListedRule> rules;
  AddRulesOf<Pin>(ledger.Read().index, op, rules);
  AddRulesOf<Ban>(ledger.Read().index, op, rules);
  AddRulesOf<Quarantine>(ledger.Read().index, op, rules);
  for (ListedRule& rule : rules) {
    if (rule.kernel)
      rule.name = NameOfQuarantined(*rule.kernel, rule.origin.reason, ledger.Read().index);
  }
  return rules;
}

}  // namespace kjudge
