#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "judge_store/index.h"
#include "kernels/core/ranked_list.h"
#include "server/dispatch/worth_tuning.h"
#include "server/sharing/search_limits.h"

namespace kjudge {

// The part of a jury that one lease may ask. The first three are as in sharing.proto.
struct JuryPanel {
  std::vector<uint32_t> members;
  bool is_whole = false;
  bool is_due = false;
  bool is_closed = false;  // The outvoted are left out, so it can verify nothing that was in doubt.
  int64_t newcomers = 0;   // Members that have not run.
};

// What a lease's holder is to do. sharing.proto's Lease says what each field means.
struct LeaseOrder {
  uint64_t fence = 0;
  uint64_t store_fence = 0;
  std::string reference;
  std::vector<std::string> entrants;
  std::string anchor;
  std::vector<std::string> rechecks;
  std::vector<std::string> witnesses;
  JuryPanel jury;
  bool check_only = false;
  bool retake = false;
  bool is_batch = false;
  std::optional<double> seconds_left;
  bool after_loss = false;
  bool starts_search = false;  // It is for no client, and its one entrant is to be tried first.
  bool is_opening = false;     // A batch before any variant has run well.
  std::optional<ImplId> incumbent;  // The winner before a retake.

  bool empty() const { return entrants.empty() && rechecks.empty(); }
};

// What a caller may be asked to do, beside trying variants that have no result.
enum class Errand : uint8_t {
  kCheckPick,       // Nothing but that: its job's pick is made.
  kTryReplacement,  // As the next, with the job's next pick for the leader.
  kFillGaps,        // Check the leader, if its context has no verdict on that.
  kRetakeAsWell,    // And take contended timings again.
};

// One external problem with the variants that compete for it, and the rules of its tuning. These
// only read the index, and return what to store.
struct Contest {
  std::string problem;  // A ProblemKey.
  std::shared_ptr<const Catalogue> catalogue;
  bool any_reference = false;
  uint64_t context = 0;  // The caller's: see Verdicts.
  double least_confidence = kLeastConfidence;
  std::optional<SearchLimits> search;
  absl::flat_hash_map<absl::string_view, const KernelInfo*> by_name;  // Into the catalogue.

  // Equal for callers that share one lease.
  std::string Key(Errand errand) const;
  // For one who takes batches of a search that another leads.
  std::string HelpersKey(const std::string& device_uuid) const;
  // INVALID_ARGUMENT if there is no such variant.
  absl::StatusOr<const KernelInfo*> Variant(const std::string& name) const;

  // Empty when nothing is missing. FAILED_PRECONDITION when something is, but the reference
  // has failed. `ranked` has every candidate.
  absl::StatusOr<LeaseOrder> Plan(const Index& index, const RankedList& ranked,
                                  Errand errand) const;

  // A lease was lost while `variant` ran. The first loss is noted, and the second fails it.
  // `lost_before` counts a loss on another problem.
  std::vector<Change> LossChanges(const Index& index, const KernelInfo& variant,
                                  const std::string& host, Failure how, bool lost_before) const;
  // Undoes those.
  std::vector<Change> PardonChanges(const Index& index, const KernelInfo& variant) const;
};

// Stores a declaration as the newest of its kind, and drops the oldest past the limits.
absl::StatusOr<std::vector<Change>> DeclarationChanges(const Index& index,
                                                       const StoredDeclaration& declared);

}  // namespace kjudge
