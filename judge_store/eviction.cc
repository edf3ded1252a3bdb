#include "judge_store/eviction.h"

#include <algorithm>
#include <atomic>

#include "absl/container/flat_hash_set.h"

namespace kjudge {
namespace {

class EvictionPlan {
 public:
  EvictionPlan(const Index& index, int64_t excess, std::vector<Change>& erasures)
      : index_(index), excess_(excess), erasures_(erasures) {}

  void Make() {
    for (const auto& [name, of_class] : index_.classes()) Survey(name, of_class);
    for (const auto& [op, entry] : index_.sharing().ops()) {
      for (const StoredDeclaration& stored : entry.declarations) NoteCurrent(*stored.catalogue);
    }
    std::ranges::sort(problems_, {}, &Evictable::last_used);
    for (const Evictable& problem : problems_) EraseWhere(problem, /*retired=*/true);
    for (const Evictable& problem : problems_) EraseWhere(problem, /*retired=*/false);
  }

 private:
  struct Evictable {
    int64_t last_used;
    const std::string* device_class;
    const std::string* key;
    const Index::ProblemEntry* entry;
  };

  void NoteCurrent(const Catalogue& catalogue) {
    for (const KernelInfo& kernel : catalogue.kernels()) current_.insert(kernel.id);
  }

  void Survey(const std::string& name, const Index::ClassEntry& of_class) {
    for (const StoredCatalogue& stored : of_class.catalogues) NoteCurrent(*stored.catalogue);
    for (const auto& [key, entry] : of_class.problems) {
      if (index_.standings().pins.contains(key)) continue;
      problems_.push_back(
          {std::atomic_ref(entry.last_used).load(std::memory_order_relaxed), &name, &key, &entry});
    }
  }

  bool IsCurrent(const std::string& device_class, const Observation& observation) const {
    const std::string& name = observation.value.found_name;
    if (name.empty()) return current_.contains(*observation.kernel);
    return std::ranges::any_of(
        index_.classes().at(device_class).catalogues, [&](const StoredCatalogue& stored) {
          return stored.catalogue->Resolve(*observation.kernel, name).has_value();
        });
  }

  void EraseWhere(const Evictable& problem, bool retired) {
    if (excess_ <= 0) return;
    for (const Observation& observation : problem.entry->observations) {
      const bool current = observation.value.protocol == kProtocolVersion &&
                           IsCurrent(*problem.device_class, observation);
      if (current == retired) continue;
      erasures_.push_back(Erasure(*problem.device_class, *problem.key, observation));
      --excess_;
    }
  }

  const Index& index_;
  int64_t excess_;
  std::vector<Change>& erasures_;
  absl::flat_hash_set<ImplId> current_;
  std::vector<Evictable> problems_;
};

// Past the limit, the tenth that was written longest ago.
template <TableFact Kind>
void EvictOldest(const Index& index, std::vector<Change>& erasures) {
  const size_t most = RecordTraits<Kind>::kKind.evict_above;
  const FactTable<Kind>& table = index.table<Kind>();
  if (table.size() <= most) return;
  std::vector<std::pair<int64_t, const Kind*>> by_age;
  for (const auto& [fact, revision] : table.rows()) by_age.emplace_back(revision, &fact);
  std::ranges::sort(by_age);
  by_age.resize(table.size() - most + (most / 10));
  for (const auto& [revision, fact] : by_age) erasures.push_back({.fact = *fact, .erase = true});
}

}  // namespace

std::vector<Change> PlanEviction(const Index& index, int64_t max_measurements) {
  std::vector<Change> erasures;
  for (const auto& [name, of_class] : index.classes()) {
    size_t of_workers = 0;
    size_t of_clients = 0;
    for (const StoredCatalogue& stored : of_class.catalogues) {
      if (++(stored.from_worker ? of_workers : of_clients) > kMaxCatalogues)
        erasures.push_back({.fact = stored, .erase = true});
    }
  }
  ForEachRecordType([&]<typename Kind> {
    if constexpr (RecordTraits<Kind>::kKind.evict_above > 0) EvictOldest<Kind>(index, erasures);
  });
  if (index.measurement_count() > max_measurements) {
    const int64_t target = max_measurements - (max_measurements / 10);
    EvictionPlan(index, index.measurement_count() - target, erasures).Make();
  }
  return erasures;
}

}  // namespace kjudge
