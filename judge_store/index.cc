#include "judge_store/index.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <utility>

namespace kjudge {
namespace {

// Where the observation with this key is or belongs, and whether it is there.
template <typename Observations>
auto Locate(Observations& observations, const ImplId& kernel, const std::string& host) {
  const auto at = std::ranges::partition_point(observations, [&](const Observation& other) {
    return *other.kernel == kernel ? other.value.host < host : *other.kernel < kernel;
  });
  return std::pair(at, at != observations.end() && *at->kernel == kernel && at->value.host == host);
}

}  // namespace

void Index::Apply(Change change, int64_t revision) {
  revision_ = std::max(revision_, revision);
  if (!crowd_.empty() && !AreOfOneProblem(crowd_[0], change)) MergeCrowd();
  if (!crowd_.empty() || IsOfCrowdedProblem(change)) {
    crowd_.push_back(std::move(change));
  } else if (change.erase) {
    std::visit([this](const auto& fact) { Erase(fact); }, change.fact);
  } else {
    std::visit([this](auto& fact) { Set(std::move(fact)); }, change.fact);
  }
}

bool Index::IsOfCrowdedProblem(const Change& change) const {
  constexpr size_t kCrowded = 256;
  const auto* fact = std::get_if<KeyedMeasurement>(&change.fact);
  const ProblemEntry* entry =
      fact == nullptr ? nullptr : FindProblem(fact->device_class, fact->problem);
  return entry != nullptr && entry->observations.size() >= kCrowded;
}

void Index::MergeCrowd() {
  std::vector<Change> crowd = std::exchange(crowd_, {});
  const KeyedMeasurement first = std::get<KeyedMeasurement>(crowd[0].fact);
  NoteChanged(first);
  std::vector<std::pair<Observation, bool>> news;  // With whether it is erased.
  news.reserve(crowd.size());
  for (Change& change : crowd)
    news.emplace_back(ObservationOf(std::get<KeyedMeasurement>(std::move(change.fact))),
                      change.erase);
  const auto before = [](const Observation& a, const Observation& b) {
    return a.kernel == b.kernel ? a.value.host < b.value.host : *a.kernel < *b.kernel;
  };
  const auto comes_first = [&](const auto& a, const auto& b) { return before(a.first, b.first); };
  if (!std::ranges::is_sorted(news, comes_first)) std::ranges::stable_sort(news, comes_first);

  auto& problems = classes_[first.device_class].problems;
  ProblemEntry& entry = problems[first.problem];
  std::vector<Observation> merged;
  merged.reserve(entry.observations.size() + news.size());
  auto old = entry.observations.begin();
  for (auto& [observation, erased] : news) {
    for (; old != entry.observations.end() && !before(observation, *old); ++old)
      merged.push_back(std::move(*old));
    if (!merged.empty() && !before(merged.back(), observation)) merged.pop_back();
    if (!erased) merged.push_back(std::move(observation));
  }
  std::move(old, entry.observations.end(), std::back_inserter(merged));
  measurement_count_ += std::ssize(merged) - std::ssize(entry.observations);
  entry = {std::move(merged), revision_};
  if (entry.observations.empty()) problems.erase(first.problem);
}

Observation Index::ObservationOf(KeyedMeasurement&& fact) {
  return {.kernel = &*kernels_.insert(fact.kernel).first,
          .anchor = fact.anchor ? &*kernels_.insert(*fact.anchor).first : nullptr,
          .value = std::move(fact.value)};
}

const Index::ProblemEntry* Index::FindProblem(const std::string& device_class,
                                              const std::string& problem) const {
  const auto of_class = classes_.find(device_class);
  if (of_class == classes_.end()) return nullptr;
  const auto found = of_class->second.problems.find(problem);
  return found == of_class->second.problems.end() ? nullptr : &found->second;
}

void Index::NoteChanged(const KeyedMeasurement& fact) {
  constexpr size_t kMostPending = 4096;  // A whole store is read between two updates.
  if (follower_ == nullptr) return;
  if (!changed_.empty() && changed_.back().second == fact.problem &&
      changed_.back().first == fact.device_class)
    return;
  if (changed_.size() == kMostPending) TellFollower();
  changed_.emplace_back(fact.device_class, fact.problem);
}

void Index::UpdateFollower() {
  if (!crowd_.empty()) MergeCrowd();
  TellFollower();
}

void Index::TellFollower() {
  for (const auto& [device_class, problem] : changed_) {
    const ProblemEntry* entry = FindProblem(device_class, problem);
    follower_->Update(device_class, problem,
                      entry == nullptr ? std::span<const Observation>() : entry->observations);
  }
  changed_.clear();
}

std::vector<const UntimedPick*> Index::UntimedPicks(const std::string& device_class,
                                                    const std::string& problem) const {
  std::vector<const UntimedPick*> picks;
  if (table<UntimedPick>().size() == 0) return picks;
  for (const UntimedPick& pick : table<UntimedPick>().From({device_class, problem})) {
    if (pick.device_class != device_class || pick.problem != problem) break;
    picks.push_back(&pick);
  }
  return picks;
}

std::vector<const Verdicts*> Index::VerdictsOn(const std::string& device_class,
                                               const std::string& problem) const {
  const auto& rows = table<Verdicts>().rows();
  std::vector<std::pair<int64_t, const Verdicts*>> by_age;
  for (auto row = rows.lower_bound({device_class, problem});
       row != rows.end() && row->first.device_class == device_class &&
       row->first.problem == problem;
       ++row)
    by_age.emplace_back(-row->second, &row->first);
  std::ranges::sort(by_age);
  const auto records = std::views::values(by_age);
  return {records.begin(), records.end()};
}

const ImplId* Index::IncumbentOf(const std::string& device_class,
                                 const std::string& problem) const {
  if (table<Incumbent>().size() == 0) return nullptr;
  const Incumbent* found = table<Incumbent>().Find({device_class, problem});
  return found == nullptr ? nullptr : &found->kernel;
}

std::span<const Observation> Index::Observations(const std::string& device_class,
                                                 const std::string& problem) const {
  const ProblemEntry* entry = FindProblem(device_class, problem);
  if (entry == nullptr) return {};
  std::atomic_ref(entry->last_used).store(revision_ + 1, std::memory_order_relaxed);
  // With many problems these are in no cache. Fetching them together overlaps the misses.
  const std::span<const std::byte> bytes = std::as_bytes(std::span(entry->observations));
  for (size_t at = 0; at < std::min<size_t>(bytes.size(), 4096); at += 64)
    __builtin_prefetch(&bytes[at]);
  return entry->observations;
}

const Measurement* Index::Find(const std::string& device_class, const std::string& problem,
                               const ImplId& kernel, const std::string& host) const {
  const ProblemEntry* entry = FindProblem(device_class, problem);
  if (entry == nullptr) return nullptr;
  const auto [at, found] = Locate(entry->observations, kernel, host);
  return found ? &at->value : nullptr;
}

const StoredCatalogue* Index::FindCatalogue(const std::string& device_class, uint64_t id) const {
  const auto of_class = classes_.find(device_class);
  if (of_class == classes_.end()) return nullptr;
  for (const StoredCatalogue& stored : of_class->second.catalogues) {
    if (id == 0 || stored.id == id) return &stored;
  }
  return nullptr;
}

void Index::Set(StoredCatalogue&& fact) {
  Erase(fact);
  std::vector<StoredCatalogue>& catalogues = classes_[fact.device_class].catalogues;
  const auto at = fact.from_worker
                      ? catalogues.begin()
                      : std::ranges::find(catalogues, false, &StoredCatalogue::from_worker);
  catalogues.insert(at, std::move(fact));
}

void Index::Erase(const StoredCatalogue& fact) {
  std::erase_if(classes_[fact.device_class].catalogues,
                [&](const StoredCatalogue& stored) { return stored.id == fact.id; });
}

void Index::Set(KeyedMeasurement&& fact) {
  NoteChanged(fact);
  ProblemEntry& entry = classes_[fact.device_class].problems[fact.problem];
  entry.last_used = revision_;
  std::vector<Observation>& observations = entry.observations;
  const auto [at, found] = Locate(observations, fact.kernel, fact.value.host);
  Observation observation = ObservationOf(std::move(fact));
  if (found) {
    *at = std::move(observation);
    return;
  }
  const auto position = at - observations.begin();
  // Doubling would leave up to half of the daemon's memory unused.
  if (observations.size() == observations.capacity()) {
    observations.reserve(observations.size() + 1 + (observations.size() / 4));
  }
  observations.insert(observations.begin() + position, std::move(observation));
  ++measurement_count_;
}

void Index::Erase(const KeyedMeasurement& fact) {
  NoteChanged(fact);
  auto& problems = classes_[fact.device_class].problems;
  const auto entry = problems.find(fact.problem);
  if (entry == problems.end()) return;
  std::vector<Observation>& observations = entry->second.observations;
  if (const auto [at, found] = Locate(observations, fact.kernel, fact.value.host); found) {
    observations.erase(at);
    --measurement_count_;
  }
  if (observations.empty()) problems.erase(entry);
}

void Index::Set(EdgeCheck&& fact) {
  Erase(fact);
  KernelStanding& standing = standings_.kernels[fact.kernel];
  (fact.check_version >= kCheckVersion ? standing.checked_classes : standing.outdated_classes)
      .insert(std::move(fact.device_class));
}
void Index::Erase(const EdgeCheck& fact) {
  KernelStanding& standing = standings_.kernels[fact.kernel];
  standing.checked_classes.erase(fact.device_class);
  standing.outdated_classes.erase(fact.device_class);
}

void Index::Set(Acquittal&& fact) {
  standings_.kernels[fact.kernel].acquitting_hosts.insert(std::move(fact.host));
}
void Index::Erase(const Acquittal& fact) {
  standings_.kernels[fact.kernel].acquitting_hosts.erase(fact.host);
}

void Index::Set(Quarantine&& fact) {
  standings_.kernels[fact.kernel].quarantines[fact.host] = fact.reason;
  Set<Quarantine>(std::move(fact));
}
void Index::Erase(const Quarantine& fact) {
  standings_.kernels[fact.kernel].quarantines.erase(fact.host);
  Erase<Quarantine>(fact);
}

void Index::Set(Ban&& fact) {
  standings_.bans[fact.op].insert(fact.name);
  Set<Ban>(std::move(fact));
}
void Index::Erase(const Ban& fact) {
  standings_.bans[fact.op].erase(fact.name);
  Erase<Ban>(fact);
}

void Index::Set(Pin&& fact) {
  standings_.pins[fact.problem] = fact.name;
  Set<Pin>(std::move(fact));
}
void Index::Erase(const Pin& fact) {
  standings_.pins.erase(fact.problem);
  Erase<Pin>(fact);
}

bool AreOfOneProblem(const Change& a, const Change& b) {
  const auto* first = std::get_if<KeyedMeasurement>(&a.fact);
  const auto* second = std::get_if<KeyedMeasurement>(&b.fact);
  return first != nullptr && second != nullptr && first->problem == second->problem &&
         first->device_class == second->device_class;
}

Change Erasure(const std::string& device_class, const std::string& problem,
               const Observation& observation) {
  return {.fact = KeyedMeasurement{.device_class = device_class,
                                   .problem = problem,
                                   .kernel = *observation.kernel,
                                   .value = {.host = observation.value.host}},
          .erase = true};
}

}  // namespace kjudge
