#pragma once

#include <map>
#include <set>
#include <span>

#include "judge_store/facts.h"

namespace kjudge {

struct JobEntry {
  Job job;
  int64_t revision = 0;  // Of `job`, which every change to the entry writes again.
  std::map<JobPickKey, JobPick> picks;
  std::map<std::pair<uint64_t, std::string>, JobVariants> ops;  // By epoch and op.
};

// The part of the index that holds external ops and jobs.
class SharingIndex {
 public:
  struct OpEntry {
    std::vector<StoredDeclaration> declarations;  // Newest first.
    int64_t order = 0;                            // Higher for an op that was declared later.
  };

  std::span<const StoredDeclaration> DeclarationsOf(const std::string& op) const;
  const JobEntry* FindJob(const std::string& name) const;
  bool HasLostLeaseOn(const std::string& device_class, const std::string& problem) const;

  const std::map<std::string, OpEntry>& ops() const { return ops_; }
  const std::set<LostLease>& lost_leases() const { return lost_leases_; }
  const std::map<std::string, JobEntry>& jobs() const { return jobs_; }
  size_t job_pick_count() const { return job_pick_count_; }

  void Set(StoredDeclaration&& fact);
  void Set(LostLease&& fact);
  void Set(Job&& fact, int64_t revision);
  void Set(JobVariants&& fact);
  void Set(JobPick&& fact);
  void Erase(const StoredDeclaration& fact);
  void Erase(const LostLease& fact);
  // Takes the job's picks and ops with it.
  void Erase(const Job& fact);
  void Erase(const JobVariants& fact);
  void Erase(const JobPick& fact);

 private:
  std::map<std::string, OpEntry> ops_;
  std::set<LostLease> lost_leases_;
  std::map<std::string, JobEntry> jobs_;
  int64_t declared_ = 0;
  size_t job_pick_count_ = 0;
};

}  // namespace kjudge
