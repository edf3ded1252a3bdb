#include "server/dispatch/declared_targets.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "kernels/base/status.h"
#include "kernels/core/spelling.h"

namespace kjudge {
namespace {

std::string ResidenceOf(const CheckedProblem& problem) {
  for (const Operand& input : problem.inputs()) {
    if (!input.device.empty()) return input.device;
  }
  return "cpu";
}

// With their classes' whole names.
absl::StatusOr<std::vector<Placement>> SpelledOut(std::span<const Placement> placements,
                                                  const std::string& op, const Index& index) {
  std::vector<Placement> whole(placements.begin(), placements.end());
  for (Placement& placement : whole) {
    const auto is_its_class = [&placement](const StoredDeclaration& stored) {
      return stored.catalogue->class_name() == placement.device_class;
    };
    // Looking a part up reads every op's declarations.
    if (placement.device_class.empty() ||
        std::ranges::any_of(index.sharing().DeclarationsOf(op), is_its_class))
      continue;
    KJ_ASSIGN_OR_RETURN(placement.device_class, ClassNamedBy(placement.device_class, index));
  }
  return whole;
}

bool Allows(const std::vector<Placement>& placements, const Catalogue& catalogue) {
  return placements.empty() || std::ranges::any_of(placements, [&](const Placement& placement) {
           return placement.device_class.empty()
                      ? BackendOf(placement.device) == catalogue.device_class().backend
                      : placement.device_class == catalogue.class_name();
         });
}

bool WasTriedOn(const Catalogue& catalogue, const std::string& key, const Index& index) {
  const Index::ProblemEntry* entry = index.FindProblem(catalogue.class_name(), key);
  return entry != nullptr && std::ranges::any_of(entry->observations, [&](const Observation& seen) {
           return catalogue.Find(*seen.kernel) != nullptr;
         });
}

bool IsJobsOwn(const Declaration& declaration, const JobEpoch& job, const Index& index) {
  const JobEntry* entry = index.sharing().FindJob(job.name);
  if (entry == nullptr || (declaration.threads != 0 && declaration.threads != entry->job.threads)) {
    return false;
  }
  const auto found = entry->ops.find({job.epoch, declaration.op});
  return found != entry->ops.end() &&
         DescribeDifference(found->second.variants, declaration.variants).empty();
}

absl::Status NoDeclaration(const CheckedProblem& problem, const Index& index) {
  std::set<std::string> available;
  for (const StoredDeclaration& stored : index.sharing().DeclarationsOf(problem.op())) {
    available.insert(absl::StrCat(FormatDTypes(stored.declaration.dtypes), " on ",
                                  stored.catalogue->class_name()));
  }
  if (available.empty()) {
    return Error(absl::StatusCode::kNotFound, "no kernel for ", problem.op(),
                 ": no client has declared this external op");
  }
  return Error(absl::StatusCode::kNotFound, "no kernel for ", problem.op(), " ",
               FormatDTypes(problem.dtypes()), "; available: ", absl::StrJoin(available, ", "));
}

}  // namespace

Target DeclaredTarget(const CheckedProblem& problem, std::shared_ptr<const Catalogue> catalogue) {
  std::string name = ResidenceOf(problem);
  const std::string& backend = catalogue->device_class().backend;
  if (BackendOf(name) != backend) name = backend;
  return {.name = std::move(name), .catalogue = std::move(catalogue), .callers_own = true};
}

absl::StatusOr<const StoredDeclaration*> FindDeclaration(const CheckedProblem& problem,
                                                         const Constraints& constraints,
                                                         const JobEpoch& job,
                                                         const Devices& devices,
                                                         const Index& index) {
  KJ_ASSIGN_OR_RETURN(const std::vector<Placement> placements,
                      SpelledOut(constraints.placements, problem.op(), index));
  const std::string key = ProblemKey(problem);
  const std::string residence = ResidenceOf(problem);
  const auto likelihood = [&](const StoredDeclaration& stored) {
    const Catalogue& catalogue = *stored.catalogue;
    const auto is_here = [&](const auto& device) {
      return device->catalogue()->class_name() == catalogue.class_name();
    };
    return std::tuple(BackendOf(residence) == catalogue.device_class().backend,
                      IsJobsOwn(stored.declaration, job, index), WasTriedOn(catalogue, key, index),
                      std::ranges::any_of(devices, is_here),
                      stored.declaration.threads == constraints.requirements.threads);
  };
  const StoredDeclaration* best = nullptr;
  for (const StoredDeclaration& stored : index.sharing().DeclarationsOf(problem.op())) {
    if (stored.declaration.dtypes != problem.dtypes() || !Allows(placements, *stored.catalogue)) {
      continue;
    }
    if (best == nullptr || likelihood(stored) > likelihood(*best)) best = &stored;
  }
  if (best == nullptr) return NoDeclaration(problem, index);
  return best;
}

absl::StatusOr<std::vector<const StoredDeclaration*>> CurrentDeclarations(
    const std::string& op, std::span<const Placement> placements, const Index& index) {
  KJ_ASSIGN_OR_RETURN(const std::vector<Placement> whole, SpelledOut(placements, op, index));
  std::vector<const StoredDeclaration*> current;
  std::set<std::pair<std::string, DTypes>> seen;
  for (const StoredDeclaration& stored : index.sharing().DeclarationsOf(op)) {
    if (Allows(whole, *stored.catalogue) &&
        seen.emplace(stored.catalogue->class_name(), stored.declaration.dtypes).second) {
      current.push_back(&stored);
    }
  }
  return current;
}

}  // namespace kjudge
