#include "server/sharing/search_priors.h"

#include <algorithm>
#include <limits>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "kernels/ranking/combine.h"
#include "kernels/ranking/search/likeness.h"
#include "server/base/log.h"
#include "server/records/imported_class.h"

namespace kjudge {
namespace {

struct PriorSource {
  double distance = 0;
  std::string device_class;
  std::string problem;

  auto operator<=>(const PriorSource&) const = default;
};

absl::string_view OpIn(absl::string_view problem) { return problem.substr(0, problem.find(' ')); }

std::vector<PriorSource> SourcesFor(const Ledger& ledger, const Contest& contest) {
  constexpr size_t kMostOfAClass = 20'000;
  std::vector<PriorSource> sources;
  {
    const Ledger::View view = ledger.Read();
    absl::flat_hash_set<absl::string_view> ops;
    for (const auto& [op, entry] : view.index.sharing().ops()) {
      if (MayBeTheSameKernel(OpIn(contest.problem), op)) ops.insert(op);
    }
    for (const auto& [device_class, of_class] : view.index.classes()) {
      const size_t most = sources.size() + kMostOfAClass;
      for (const auto& [problem, entry] : of_class.problems) {
        if (sources.size() < most && ops.contains(OpIn(problem)))
          sources.push_back({0, device_class, problem});
      }
    }
    for (const UntimedPick& pick : view.index.table<UntimedPick>().facts()) {
      const bool is_imported = pick.reference == 0;
      if (is_imported && ops.contains(pick.kernel.op))
        sources.push_back({0, pick.device_class, pick.problem});
    }
  }
  const ProblemSketch own(contest.problem);
  for (PriorSource& source : sources) {
    // Another device counts as doubling a size.
    source.distance = own.DistanceTo(ProblemSketch(source.problem)) +
                      (source.device_class == contest.catalogue->class_name() ? 0 : 1);
  }
  std::ranges::sort(sources);
  sources.erase(std::ranges::unique(sources).begin(), sources.end());
  return sources;
}

// By the revision's hash. An imported winner with no time gets any.
absl::flat_hash_map<uint64_t, double> TimesOf(const Index& index, const PriorSource& source) {
  absl::flat_hash_map<uint64_t, double> times;
  if (const Index::ProblemEntry* entry = index.FindProblem(source.device_class, source.problem)) {
    for (const CombinedTiming& timing : Combine(entry->observations)) {
      times[timing.revision] = timing.timed && !timing.failed
                                   ? static_cast<double>(std::max<int64_t>(timing.kernel_ns, 1))
                                   : std::numeric_limits<double>::infinity();
    }
  }
  if (!times.empty()) return times;
  for (const UntimedPick* pick : index.UntimedPicks(source.device_class, source.problem))
    times[pick->kernel.kernel_revision_hash] = 1;
  return times;
}

std::vector<NamedTime> NamedTimesOf(const Ledger& ledger, const PriorSource& source,
                                    const Contest& contest, const ParametersByName& parameters) {
  absl::flat_hash_map<uint64_t, double> times;
  std::vector<std::shared_ptr<const Catalogue>> catalogues;
  {
    const Ledger::View view = ledger.Read();
    times = TimesOf(view.index, source);
    for (const StoredDeclaration& stored :
         view.index.sharing().DeclarationsOf(std::string(OpIn(source.problem)))) {
      if (stored.catalogue->class_name() == source.device_class)
        catalogues.push_back(stored.catalogue);
    }
  }
  if (source.problem == contest.problem && source.device_class == contest.catalogue->class_name()) {
    // Those are the search's own results. What remains is of earlier revisions.
    for (const KernelInfo& variant : contest.catalogue->kernels())
      times.erase(variant.id.kernel_revision_hash);
  }
  std::vector<NamedTime> named;
  for (const std::shared_ptr<const Catalogue>& catalogue : catalogues) {
    if (times.empty()) break;
    for (const KernelInfo& variant : catalogue->kernels()) {
      if (const auto time = times.extract(variant.id.kernel_revision_hash))
        named.push_back({ParametersOf(variant.name, parameters), time.mapped()});
    }
  }
  return named;
}

}  // namespace

std::vector<Prior> GatherPriors(const Ledger& ledger, const Contest& contest,
                                const ParametersByName& parameters, const SearchSpace& space) {
  constexpr size_t kMostPriors = 8;
  constexpr int kMostOfOneClass = 3;
  constexpr double kMostBeyondTheNearest = 3;
  std::vector<Prior> priors;
  std::map<std::string, int> looked_at;  // By class.
  double reach = std::numeric_limits<double>::infinity();
  for (const PriorSource& source : SourcesFor(ledger, contest)) {
    if (priors.size() == kMostPriors || source.distance > reach) break;
    if (++looked_at[source.device_class] > kMostOfOneClass) continue;
    Prior prior = space.PriorFrom(NamedTimesOf(ledger, source, contest, parameters));
    if (prior.empty()) {
      if (IsImportedClass(source.device_class)) {
        LogInfo(absl::StrCat("the search of ", contest.problem, " has no use for ", source.problem,
                             " on ", source.device_class, ", whose parameters do not match"));
      }
      continue;
    }
    reach = std::min(reach, source.distance + kMostBeyondTheNearest);
    priors.push_back(std::move(prior));
    LogInfo(absl::StrCat("the search of ", contest.problem, " has a prior: ", source.problem,
                         " on ", source.device_class));
  }
  return priors;
}

}  // namespace kjudge
