#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_set.h"
#include "judge_store/fact_table.h"
#include "judge_store/facts.h"
#include "judge_store/sharing_index.h"
#include "kernels/core/standings.h"

namespace kjudge {

// Keeps something of its own in step with an index's measurements, under the same lock.
class IndexFollower {
 public:
  virtual ~IndexFollower() = default;
  // Gets all that the index now has for the problem.
  virtual void Update(const std::string& device_class, const std::string& problem,
                      std::span<const Observation> observations) = 0;
};

// The store's live records, arranged for ranking. Const methods may run concurrently.
class Index {
 public:
  struct ProblemEntry {
    std::vector<Observation> observations;
    mutable int64_t last_used = 0;  // A store revision; accessed atomically.
  };
  struct ClassEntry {
    std::vector<StoredCatalogue> catalogues;  // Best first: workers' before clients', then newest.
    absl::flat_hash_map<std::string, ProblemEntry> problems;
  };
  using Classes = std::map<std::string, ClassEntry>;

  explicit Index(std::unique_ptr<IndexFollower> follower = nullptr)
      : follower_(std::move(follower)) {}

  void Apply(Change change, int64_t revision);
  // Ends a run of changes, all of which can be read only then. It tells the follower of the
  // problems that have changed, once each.
  void UpdateFollower();

  // Counts as a use of the problem, which delays its eviction.
  std::span<const Observation> Observations(const std::string& device_class,
                                            const std::string& problem) const;
  // These two do not. Both give null when there is none.
  const ProblemEntry* FindProblem(const std::string& device_class,
                                  const std::string& problem) const;
  const Measurement* Find(const std::string& device_class, const std::string& problem,
                          const ImplId& kernel, const std::string& host) const;
  // With id 0, the class's best. Null when there is none.
  const StoredCatalogue* FindCatalogue(const std::string& device_class, uint64_t id) const;

  std::vector<const UntimedPick*> UntimedPicks(const std::string& device_class,
                                               const std::string& problem) const;
  // Of every context, the newest first.
  std::vector<const Verdicts*> VerdictsOn(const std::string& device_class,
                                          const std::string& problem) const;
  const ImplId* IncumbentOf(const std::string& device_class, const std::string& problem) const;

  template <TableFact Kind>
  const FactTable<Kind>& table() const {
    return std::get<FactTable<Kind>>(tables_);
  }
  const IndexFollower* follower() const { return follower_.get(); }
  const Classes& classes() const { return classes_; }
  const Standings& standings() const { return standings_; }
  const SharingIndex& sharing() const { return sharing_; }
  int64_t measurement_count() const { return measurement_count_; }
  int64_t revision() const { return revision_; }

 private:
  void Set(StoredCatalogue&& fact);
  void Set(KeyedMeasurement&& fact);
  void Set(EdgeCheck&& fact);
  void Set(Quarantine&& fact);
  void Set(Acquittal&& fact);
  void Set(Ban&& fact);
  void Set(Pin&& fact);
  void Set(Job&& fact) { sharing_.Set(std::move(fact), revision_); }
  void Erase(const StoredCatalogue& fact);
  void Erase(const KeyedMeasurement& fact);
  void Erase(const EdgeCheck& fact);
  void Erase(const Quarantine& fact);
  void Erase(const Acquittal& fact);
  void Erase(const Ban& fact);
  void Erase(const Pin& fact);
  template <typename OtherFact>
  void Set(OtherFact&& fact) {
    if constexpr (TableFact<OtherFact>) {
      std::get<FactTable<OtherFact>>(tables_).Set(std::forward<OtherFact>(fact), revision_);
    } else {
      sharing_.Set(std::forward<OtherFact>(fact));
    }
  }
  template <typename OtherFact>
  void Erase(const OtherFact& fact) {
    if constexpr (TableFact<OtherFact>) {
      std::get<FactTable<OtherFact>>(tables_).Erase(fact);
    } else {
      sharing_.Erase(fact);
    }
  }
  void NoteChanged(const KeyedMeasurement& fact);
  void TellFollower();
  Observation ObservationOf(KeyedMeasurement&& fact);
  bool IsOfCrowdedProblem(const Change& change) const;
  void MergeCrowd();

  Classes classes_;
  Standings standings_;
  SharingIndex sharing_;
  FactTables tables_;
  std::unique_ptr<IndexFollower> follower_;
  std::vector<std::pair<std::string, std::string>> changed_;  // Classes and problems.
  // Changes to one problem with so many observations that each would move most of them.
  std::vector<Change> crowd_;
  absl::node_hash_set<ImplId> kernels_;  // One copy of each, for observations to point at.
  int64_t measurement_count_ = 0;
  int64_t revision_ = 0;
};

// Whether both are measurements of one problem on one class, which are best applied together.
bool AreOfOneProblem(const Change& a, const Change& b);

// The change that erases an observation of the index.
Change Erasure(const std::string& device_class, const std::string& problem,
               const Observation& observation);

}  // namespace kjudge
