#include "server/dispatch/dispatcher.h"

#include <algorithm>
#include <functional>

#include "kernels/base/hash.h"
#include "kernels/core/spelling.h"
#include "kernels/ranking/plan.h"
#include "server/dispatch/declared_targets.h"
#include "server/records/followed_shapes.h"
#include "server/records/imported_class.h"
#include "server/records/neighbour_news.h"

namespace kjudge {

namespace {

constexpr ForRun kNoRun{.weighs_load = false};

// Notes the job's pick in the answer, and gives its requirements the job's thread budget.
void ApplyJob(const JobEpoch& job, const Index& index, Answer& answer) {
  const JobPickKey& place =
      answer.job_key.emplace(JobPickKey{job.epoch, answer.problem_key, HardwareOf(answer.targets),
                                        RequirementsKey(answer.requirements)});
  const JobEntry* entry = index.sharing().FindJob(job.name);
  if (entry == nullptr) return;
  answer.requirements.threads = entry->job.threads;
  if (const auto pick = entry->picks.find(place); pick != entry->picks.end()) {
    answer.job_pick = std::make_shared<const JobPick>(pick->second);
  }
}

void AddRecords(const CheckedProblem& problem, const std::string& key, const Index& index,
                const Purpose& purpose, Site& site) {
  const std::string& device_class = site.catalogue->class_name();
  if (!std::holds_alternative<ForListing>(purpose)) {
    site.observations = index.Observations(device_class, key);
  } else if (const Index::ProblemEntry* entry = index.FindProblem(device_class, key)) {
    site.observations = entry->observations;
  }
  site.shapes = FollowedShapes::Of(index);
  if (site.observations.empty() || problem.external())
    site.untimed_picks = index.UntimedPicks(device_class, key);
  if (problem.external()) site.verdicts = index.VerdictsOn(device_class, key);
  if (problem.external()) {
    const auto searches = index.table<SearchRecord>().From({device_class, key});
    site.searched = !searches.empty() && searches.front().device_class == device_class &&
                    searches.front().problem == key;
  }
  site.incumbent = index.IncumbentOf(device_class, key);
}

}  // namespace

uint64_t WatchKey(const std::string& problem_key) { return StableHash(problem_key); }

Dispatcher::Dispatcher(Parts parts)
    : parts_(std::move(parts)), job_placements_(PlacementsForJobs(parts_.devices)) {
  for (const auto& device : parts_.devices) links_.push_back({device->name(), &device->link()});
}

Site Dispatcher::SiteOf(const Target& target, Detail detail, const ForRun& run) const {
  Site site{.device = target.name,
            .catalogue = target.catalogue.get(),
            .other_host = target.host.empty() ? nullptr : &target.host};
  if (target.callers_own) return site;
  const ManagedDevice& device = *target.device;
  site.memory_bytes = std::min(device.room().total_bytes,
                               device.uses_host_memory() ? parts_.max_memory_bytes : kUnbounded);
  site.largest_tensor_bytes = device.room().largest_buffer_bytes;
  site.link = &device.link();
  if (run.weighs_load || detail == Detail::kExplained) {
    site.free_bytes = device.free_bytes();
    const bool its_turn =
        run.at_head_of != nullptr && &run.at_head_of->hardware() == &device.hardware();
    site.queue_ns = its_turn ? 0 : device.hardware().backlog_ns();
  }
  return site;
}

absl::StatusOr<Answer> Dispatcher::Rank(const CheckedProblem& problem,
                                        const Constraints& constraints, const JobEpoch& job,
                                        Detail detail, const Purpose& purpose) const {
  const auto* own = std::get_if<ForOwnVariants>(&purpose);
  const ForRun& run = std::holds_alternative<ForRun>(purpose) ? std::get<ForRun>(purpose) : kNoRun;
  Answer answer{.problem_key = ProblemKey(problem), .requirements = constraints.requirements};
  const std::string& key = answer.problem_key;
  answer.watch_key = WatchKey(key);
  Targets& targets = answer.targets;
  {
    const Ledger::View view = parts_.ledger.Read();
    answer.generation = view.generation;
    absl::StatusOr<Targets> resolved = own == nullptr
                                           ? Resolve(problem, constraints, job, view.index)
                                           : Targets{DeclaredTarget(problem, own->catalogue)};
    if (problem.external() && absl::IsNotFound(resolved.status())) {
      answer.list = {.problem = FormatProblem(problem),
                     .no_kernel = std::string(resolved.status().message())};
      return answer;
    }
    KJ_ASSIGN_OR_RETURN(targets, std::move(resolved));
    if (!job.name.empty()) ApplyJob(job, view.index, answer);
    absl::InlinedVector<Site, 2> sites;
    for (const Target& target : targets)
      AddRecords(problem, key, view.index, purpose,
                 sites.emplace_back(SiteOf(target, detail, run)));
    const Standings& standings = view.index.standings();
    const auto pin = standings.pins.empty() ? standings.pins.end() : standings.pins.find(key);
    answer.list = kjudge::Rank(
        {.problem = problem,
         .requirements = answer.requirements,
         .sites = {sites.data(), sites.size()},
         .standings = standings,
         .host = parts_.host,
         .pin = pin == standings.pins.end() ? absl::string_view() : pin->second,
         .job_pick = answer.job_pick ? std::optional(answer.job_pick->kernel) : std::nullopt,
         .detail = detail,
         .retry_failures = std::holds_alternative<ForRetiming>(purpose),
         .links = links_,
         .to_run = run.weighs_load,
         .output_device = run.output_device,
         .context = own == nullptr ? std::nullopt : own->context});
  }
  if (detail >= Detail::kRejections) answer.list.problem = FormatProblem(problem);
  if (targets.empty()) {
    answer.list.no_kernel = absl::StrCat("no kernel for ", problem.op(), ": ",
                                         DescribeNoTarget(constraints.placements, parts_.devices));
    return answer;
  }
  if (problem.external() && !answer.list.decision.empty()) {
    absl::StrAppend(&answer.list.decision, ", on ", targets[0].catalogue->class_name());
  }
  const Candidate* pick = answer.list.candidates.empty() ? nullptr : answer.list.candidates.data();
  const Target* winner =
      pick == nullptr ? targets.begin() : std::ranges::find(targets, pick->device, &Target::name);
  answer.list.structure_key = StructureKey(problem, winner->catalogue->device_class()).value_or("");
  // A job's pick is stored, and so is a declared op's once it has been checked.
  if (pick != nullptr && pick->evidence != Evidence::kMeasured && !answer.job_key && own == nullptr)
    answer.neighbours_key = NeighboursKey(problem.op());
  return answer;
}

absl::StatusOr<Answer> Dispatcher::Explain(const CheckedProblem& problem,
                                           const Constraints& constraints,
                                           const JobEpoch& job) const {
  KJ_ASSIGN_OR_RETURN(Answer answer, Rank(problem, constraints, job, Detail::kExplained));
  if (answer.list.candidates.empty() || problem.external() ||
      constraints.requirements.deterministic)
    return answer;
  KJ_ASSIGN_OR_RETURN(const Answer now,
                      Rank(problem, constraints, job, Detail::kRejections, ForRun{}));
  const Candidate& pick = answer.list.candidates[0];
  const auto refusal = std::ranges::find_if(now.list.rejected, [&](const Rejection& rejection) {
    return rejection.device == pick.device && rejection.impl_id == pick.impl_id;
  });
  if (refusal != now.list.rejected.end()) {
    absl::StrAppend(&answer.list.decision, "; to run now, it ", refusal->reason);
  } else if (!now.list.candidates.empty() && now.list.candidates[0].device != pick.device) {
    absl::StrAppend(&answer.list.decision, "; a run would now go to ",
                    now.list.candidates[0].device, ", whose queue is shorter");
  }
  return answer;
}

absl::StatusOr<Targets> Dispatcher::Resolve(const CheckedProblem& problem,
                                            const Constraints& constraints, const JobEpoch& job,
                                            const Index& index) const {
  if (!problem.external()) {
    const bool jobs_default = constraints.placements.empty() && !job.name.empty();
    return ResolvePlacements(jobs_default ? job_placements_ : constraints.placements,
                             parts_.devices, index);
  }
  KJ_ASSIGN_OR_RETURN(const StoredDeclaration* stored,
                      FindDeclaration(problem, constraints, job, parts_.devices, index));
  return Targets{DeclaredTarget(problem, stored->catalogue)};
}

std::optional<std::string> Dispatcher::StructureKey(const CheckedProblem& problem,
                                                    const DeviceClass& device_class) const {
  absl::InlinedVector<OperandDescription, 4> operands;
  for (const Operand& input : problem.inputs()) operands.push_back(Describe(input));
  if (!problem.external()) operands.push_back(Describe(problem.output()));
  return parts_.structure_keys.KeyFor(
      problem.definition().op_class, {operands.data(), operands.size()}, device_class.architecture);
}

absl::StatusOr<Targets> Dispatcher::TargetsFor(std::span<const Placement> placements) const {
  return ResolvePlacements(placements, parts_.devices, parts_.ledger.Read().index);
}

absl::StatusOr<std::vector<ManagedDevice*>> Dispatcher::DevicesFor(
    std::span<const Placement> placements) const {
  KJ_ASSIGN_OR_RETURN(const Targets targets, TargetsFor(placements));
  if (targets.empty()) return absl::NotFoundError(DescribeNoTarget(placements, parts_.devices));
  std::vector<ManagedDevice*> devices;
  for (const Target& target : targets) {
    if (target.device == nullptr) {
      return Error(absl::StatusCode::kFailedPrecondition, "the daemon has no device of class ",
                   target.catalogue->class_name(), ", so it can only rank for it");
    }
    if (std::ranges::count(devices, target.device) == 0) devices.push_back(target.device);
  }
  return devices;
}

bool Dispatcher::Supports(absl::string_view op, const DTypes& dtypes) const {
  const absl::StatusOr<const OpDefinition*> built_in = FindOp(op);
  if (built_in.ok()) op = (*built_in)->name;
  const Ledger::View view = parts_.ledger.Read();
  for (const StoredDeclaration& stored : view.index.sharing().DeclarationsOf(std::string(op))) {
    if (stored.declaration.dtypes == dtypes) return true;
  }
  for (const auto& [name, of_class] : view.index.classes()) {
    if (IsImportedClass(name)) continue;  // Nothing here can run those.
    for (const StoredCatalogue& stored : of_class.catalogues) {
      // A worker's earlier catalogues are of builds that are gone.
      const bool live = !stored.from_worker || &stored == of_class.catalogues.data();
      if (live && !stored.catalogue->KernelsFor(op, dtypes).empty()) return true;
    }
  }
  return false;
}

absl::StatusOr<GraphPlan> Dispatcher::Plan(const Graph& graph, Fusion fusion,
                                           const Constraints& constraints, const JobEpoch& job,
                                           absl::FunctionRef<void(const Answer&)> on_ranked) const {
  const auto rank = [&](const CheckedProblem& problem) -> absl::StatusOr<RankedList> {
    KJ_ASSIGN_OR_RETURN(Answer answer, Rank(problem, constraints, job, Detail::kRejections));
    on_ranked(answer);
    return std::move(answer.list);
  };
  return PlanGraph(graph, fusion,
                   {.supports = std::bind_front(&Dispatcher::Supports, this), .rank = rank});
}

}  // namespace kjudge
