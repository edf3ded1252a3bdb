#include "server/records/operator_rules.h"

#include <set>

#include "absl/strings/str_join.h"
#include "kernels/base/text.h"
#include "kernels/core/found_kernel.h"
#include "kernels/core/ops/external.h"
#include "kernels/core/spelling.h"

namespace kjudge {
namespace {

std::set<std::string> FoundNames(const Index& index) {
  std::set<std::string> names;
  for (const auto& [class_name, of_class] : index.classes()) {
    for (const auto& [problem, entry] : of_class.problems) {
      for (const Observation& observation : entry.observations)
        names.insert(observation.value.found_name);
    }
  }
  return names;
}

absl::StatusOr<std::set<ImplId>> KernelsNamed(const Index& index, const std::string& op,
                                              const std::string& name) {
  KJ_RETURN_IF_ERROR(CheckName("the kernel's name", name));
  std::set<ImplId> named;
  std::set<std::string> names;
  const std::set<std::string> configured =
      ConfigurationOf(name).empty() ? std::set<std::string>() : FoundNames(index);
  const auto search = [&](const Catalogue& catalogue) {
    for (const KernelInfo& kernel : catalogue.KernelsFor(op)) {
      names.insert(kernel.name);
      if (kernel.name == name) named.insert(kernel.id);
      if (kernel.name == ListedNameOf(name) && configured.contains(name))
        named.insert(FoundKernelInfo(kernel, ConfigurationOf(name)).id);
    }
  };
  for (const auto& [class_name, of_class] : index.classes()) {
    for (const StoredCatalogue& stored : of_class.catalogues) search(*stored.catalogue);
  }
  for (const StoredDeclaration& stored : index.sharing().DeclarationsOf(op))
    search(*stored.catalogue);
  if (!named.empty()) return named;
  return Invalid(op, " has no kernel ", Quoted(name),
                 Suggestion(name, {names.begin(), names.end()}), "; it has ",
                 names.empty() ? "none" : absl::StrJoin(names, " "));
}

std::set<ImplId> QuarantinedRevisions(const Index& index, const std::string& op,
                                      const std::string& revision) {
  std::set<ImplId> kernels;
  for (const Quarantine& found : index.table<Quarantine>().facts()) {
    if (found.kernel.op == op && FormatRevision(found.kernel.kernel_revision_hash) == revision)
      kernels.insert(found.kernel);
  }
  return kernels;
}

void EraseFailures(const Index& index, const std::set<ImplId>& kernels,
                   std::vector<Change>& changes) {
  for (const LostLease& loss : index.sharing().lost_leases()) {
    if (kernels.contains(loss.kernel)) changes.push_back({loss, /*erase=*/true});
  }
  for (const Verdicts& verdicts : index.table<Verdicts>().facts()) {
    for (const ImplId& kernel : kernels) {
      const VariantVerdict* verdict = verdicts.On(kernel);
      if (verdict != nullptr && verdict->ruling == Ruling::kFailed)
        changes.push_back({verdicts, /*erase=*/true});
    }
  }
  for (const auto& [class_name, of_class] : index.classes()) {
    for (const auto& [problem, entry] : of_class.problems) {
      for (const Observation& observation : entry.observations) {
        if (observation.value.failure != Failure::kNone && kernels.contains(*observation.kernel)) {
          changes.push_back(Erasure(class_name, problem, observation));
        }
      }
    }
  }
}

// They answer one finding, and say nothing of the next.
void EraseAcquittals(const ImplId& kernel, const KernelStanding& standing,
                     std::vector<Change>& changes) {
  for (const std::string& host : standing.acquitting_hosts)
    changes.push_back({Acquittal{kernel, host}, /*erase=*/true});
}

template <TableFact Kind>
void EraseFromHost(const Index& index, const std::string& host, std::vector<Change>& changes) {
  for (const Kind& fact : index.table<Kind>().facts()) {
    if (fact.host == host) changes.push_back({fact, /*erase=*/true});
  }
}

}  // namespace

absl::StatusOr<std::vector<Change>> PinChanges(const Index& index, const CheckedProblem& problem,
                                               const std::string& kernel,
                                               const RuleOrigin& origin) {
  KJ_RETURN_IF_ERROR(KernelsNamed(index, problem.op(), kernel).status());
  return std::vector<Change>{{Pin{ProblemKey(problem), kernel, origin}}};
}

absl::StatusOr<std::vector<Change>> BanChanges(const Index& index, const std::string& op,
                                               const std::string& kernel,
                                               const RuleOrigin& origin) {
  KJ_ASSIGN_OR_RETURN(const std::string name, OwnOpName(op));
  KJ_RETURN_IF_ERROR(KernelsNamed(index, name, kernel).status());
  return std::vector<Change>{{Ban{name, kernel, origin}}};
}

Lifting Unpinning(const Index& index, const CheckedProblem& problem) {
  const Pin pin{ProblemKey(problem)};
  return {{{pin, /*erase=*/true}}, index.table<Pin>().Find(pin) == nullptr};
}

absl::StatusOr<Lifting> Unbanning(const Index& index, const std::string& op,
                                  const std::string& kernel) {
  KJ_ASSIGN_OR_RETURN(const std::string name, OwnOpName(op));
  const bool banned = index.standings().IsBanned(name, kernel);
  const absl::StatusOr<std::set<ImplId>> named = KernelsNamed(index, name, kernel);
  const std::set<ImplId> kernels = named.ok() ? *named : QuarantinedRevisions(index, name, kernel);
  if (kernels.empty() && !banned) return named.status();
  std::vector<Change> changes;
  for (const ImplId& id : kernels) {
    const KernelStanding* standing = index.standings().Of(id);
    if (standing == nullptr || standing->quarantines.empty()) continue;
    for (const auto& [host, reason] : standing->quarantines)
      changes.push_back({Quarantine{id, host}, /*erase=*/true});
    for (const std::string& device_class : standing->checked_classes)
      changes.push_back({EdgeCheck{device_class, id}, /*erase=*/true});
    EraseAcquittals(id, *standing, changes);
  }
  EraseFailures(index, kernels, changes);
  const bool finds_nothing = changes.empty() && !banned;
  changes.push_back({Ban{name, kernel}, /*erase=*/true});
  return Lifting{std::move(changes), finds_nothing};
}

absl::StatusOr<std::vector<Change>> ForgetHostChanges(const Index& index, const std::string& host) {
  KJ_RETURN_IF_ERROR(CheckName("the host's name", host));
  std::vector<Change> changes;
  std::set<std::string> hosts;
  for (const auto& [class_name, of_class] : index.classes()) {
    for (const auto& [problem, entry] : of_class.problems) {
      for (const Observation& observation : entry.observations) {
        hosts.insert(observation.value.host);
        if (observation.value.host == host)
          changes.push_back(Erasure(class_name, problem, observation));
      }
    }
  }
  for (const auto& [kernel, standing] : index.standings().kernels) {
    if (!standing.quarantines.contains(host)) continue;
    changes.push_back({Quarantine{kernel, host}, /*erase=*/true});
    EraseAcquittals(kernel, standing, changes);
  }
  EraseFromHost<UntimedPick>(index, host, changes);
  EraseFromHost<Verdicts>(index, host, changes);
  EraseFromHost<Usage>(index, host, changes);
  EraseFromHost<TunableLine>(index, host, changes);
  EraseFromHost<MoeConfig>(index, host, changes);
  if (!changes.empty()) return changes;
  return Error(absl::StatusCode::kNotFound, "the store has nothing from the host ", Quoted(host),
               Suggestion(host, {hosts.begin(), hosts.end()}));
}

}  // namespace kjudge
