#include "server/report/dispatches.h"

#include <algorithm>
#include <map>

#include "kernels/core/found_kernel.h"
#include "kernels/core/spelling.h"

namespace kjudge {
namespace {

using UsageTotals = std::map<std::tuple<std::string, std::string, std::optional<ImplId>>, int64_t>;

UsageTotals AddUpCounters(const Index& index, const std::string& device_class) {
  UsageTotals totals;
  for (const Usage& usage : index.table<Usage>().facts()) {
    if (!device_class.empty() && usage.device_class != device_class) continue;
    int64_t& total = totals[{usage.device_class, usage.problem, usage.kernel}];
    total = SaturatingAdd(total, usage.count);
  }
  return totals;
}

// The one that has the kernel; or else the best for its op, since it may be retired or found.
SharedCatalogue CatalogueFor(const std::vector<SharedCatalogue>& catalogues,
                             const CheckedProblem& problem, const std::optional<ImplId>& kernel) {
  SharedCatalogue best;
  for (const SharedCatalogue& catalogue : catalogues) {
    if (kernel && catalogue->Find(*kernel) != nullptr) return catalogue;
    if (best == nullptr && !catalogue->KernelsFor(problem.op(), problem.dtypes()).empty())
      best = catalogue;
  }
  return best;
}

// With no catalogue, on the daemon's own devices.
Answer RankFreely(const Dispatcher& dispatcher, const CheckedProblem& problem,
                  const SharedCatalogue& catalogue, bool any_precision) {
  Constraints constraints;
  if (any_precision) constraints.requirements.max_error = std::numeric_limits<double>::max();
  if (catalogue != nullptr)
    constraints.placements = {
        {.device_class = catalogue->class_name(), .catalogue = catalogue->id()}};
  Purpose purpose = ForPick{};
  if (problem.external() && catalogue != nullptr) purpose = ForOwnVariants{catalogue};
  return dispatcher.Rank(problem, constraints, {}, Detail::kAll, purpose).value_or(Answer{});
}

// Whether a built-in kernel would take any ordinary problem of its op: it has no tight limit on a
// size, and refuses no layout.
bool IsGeneric(const KernelInfo& kernel) {
  constexpr int64_t kTightLimit = 1024;
  const auto is_tight = [](const ShapeLimit& limit) {
    return limit.least > 1 || limit.most <= kTightLimit;
  };
  const auto refuses = [](const LayoutLimit& limit) { return !limit.copy_allowed; };
  return ConfigurationOf(kernel.name).empty() &&
         std::ranges::none_of(kernel.shape_limits, is_tight) &&
         std::ranges::none_of(kernel.layout_limits, refuses);
}

void Identify(const CheckedProblem& problem, const Catalogue& catalogue, DispatchCount& dispatch) {
  dispatch.device_class = catalogue.device_class();
  Candidate& pick = dispatch.pick;
  const std::optional<KernelInfo> kernel = catalogue.Resolve(pick.impl_id, pick.name);
  if (!kernel) return;
  pick.name = kernel->name;
  // An op's first variant is the one that has to take every problem.
  dispatch.generic =
      problem.external() ? kernel->id == catalogue.kernels()[0].id : IsGeneric(*kernel);
}

}  // namespace

void ForEachDispatch(const Ledger& ledger, const Dispatcher& dispatcher,
                     const std::string& device_class,
                     absl::FunctionRef<void(const DispatchCount&)> visit) {
  const UsageTotals totals = AddUpCounters(ledger.Read().index, device_class);
  std::map<std::string, std::vector<SharedCatalogue>> catalogues;
  for (const auto& [key, count] : totals) {
    const auto& [class_name, problem_key, kernel] = key;
    const absl::StatusOr<CheckedProblem> problem = ParseProblem(problem_key);
    if (!problem.ok()) continue;
    const auto [of_class, is_new] = catalogues.try_emplace(class_name);
    if (is_new) of_class->second = CataloguesOfClass(class_name, ledger.Read().index);
    SharedCatalogue catalogue = CatalogueFor(of_class->second, *problem, kernel);
    Answer answer;
    if (catalogue != nullptr || class_name.empty())
      answer = RankFreely(dispatcher, *problem, catalogue, kernel.has_value());
    DispatchCount dispatch{.device_class = ParseClassName(class_name).value_or(DeviceClass{}),
                           .problem = problem_key,
                           .candidates = std::move(answer.list.candidates),
                           .count = count,
                           .imported = !kernel};
    if (kernel) dispatch.pick.impl_id = *kernel;
    const auto pick = kernel ? std::ranges::find(dispatch.candidates, *kernel, &Candidate::impl_id)
                             : dispatch.candidates.begin();
    if (pick != dispatch.candidates.end()) {
      dispatch.pick = *pick;
      catalogue = std::ranges::find(answer.targets, pick->device, &Target::name)->catalogue;
    }
    if (catalogue != nullptr) Identify(*problem, *catalogue, dispatch);
    dispatch.structure_key = dispatcher.StructureKey(*problem, dispatch.device_class);
    visit(dispatch);
  }
}

}  // namespace kjudge
