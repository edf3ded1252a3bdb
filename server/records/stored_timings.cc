#include "server/records/stored_timings.h"

#include <algorithm>

#include "kernels/core/ops/external.h"
#include "server/records/stored_classes.h"

namespace kjudge {
namespace {

struct ClassListing {
  std::vector<std::string> problems;
  absl::flat_hash_map<ImplId, std::string> names;
};

ClassListing ListClass(const std::string& device_class, const Index& index) {
  ClassListing listing;
  const auto found = index.classes().find(device_class);
  if (found == index.classes().end()) return listing;
  for (const auto& [problem, entry] : found->second.problems) listing.problems.push_back(problem);
  for (const SharedCatalogue& catalogue : CataloguesOfClass(device_class, index)) {
    for (const KernelInfo& kernel : catalogue->kernels()) listing.names[kernel.id] = kernel.name;
  }
  return listing;
}

std::vector<StoredTimings::Kernel> NamedKernels(const CombinedTimings& timings,
                                                const ClassListing& listing) {
  std::vector<StoredTimings::Kernel> kernels;
  for (const CombinedTiming& timing : timings) {
    const auto listed = listing.names.find(*timing.kernel);
    StoredTimings::Kernel kernel{&timing, listed == listing.names.end()
                                              ? timing.observations[0].value.found_name
                                              : listed->second};
    for (const Observation& observation : timing.observations) {
      const Failure failure = observation.value.failure;
      if (failure == Failure::kNone) continue;
      kernel.failure = &observation.value;
      kernel.ruled_out |= failure == Failure::kWrong || !timing.timed ||
                          IsExternalOp(timing.kernel->op) || IsImportHost(observation.value.host);
    }
    if (!kernel.name.empty() && (timing.timed || kernel.failure != nullptr))
      kernels.push_back(std::move(kernel));
  }
  std::ranges::stable_sort(kernels, {}, &StoredTimings::Kernel::name);
  return kernels;
}

}  // namespace

void ForEachStoredProblem(const Ledger& ledger, const std::string& device_class,
                          absl::FunctionRef<void(const StoredTimings&)> visit) {
  std::vector<std::string> classes;
  for (const Ledger::View view = ledger.Read(); const auto& [name, entry] : view.index.classes()) {
    if (device_class.empty() || name == device_class) classes.push_back(name);
  }
  for (const std::string& name : classes) {
    ClassListing listing = ListClass(name, ledger.Read().index);
    std::ranges::sort(listing.problems);
    for (const std::string& problem : listing.problems) {
      const Ledger::View view = ledger.Read();
      // Not through Observations, which would count as a use and upset the order of eviction.
      const Index::ProblemEntry* entry = view.index.FindProblem(name, problem);
      if (entry == nullptr) continue;
      const CombinedTimings timings = Combine(entry->observations);
      const std::vector<StoredTimings::Kernel> kernels = NamedKernels(timings, listing);
      if (!kernels.empty()) visit({name, problem, kernels});
    }
  }
}

}  // namespace kjudge
