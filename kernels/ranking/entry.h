#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "kernels/ranking/combine.h"
#include "kernels/ranking/rank.h"

namespace kjudge {

// A kernel at a site, on its way through the steps of ranking.
struct RankEntry {
  const KernelInfo* kernel = nullptr;
  const Site* site = nullptr;
  const CombinedTiming* timing = nullptr;    // Null when nothing was ever recorded.
  const KernelStanding* standing = nullptr;  // Likewise.
  const VariantVerdict* verdict = nullptr;   // The one that counts for this caller, if any.
  size_t position = 0;                       // In enumeration order.
  bool found = false;                        // It is known only from this problem's measurements.
  int64_t copy_bytes = 0;
  int64_t workspace_bytes = 0;
  double error = 0;  // The declared bound, or the observed error if that is larger.

  Evidence evidence = Evidence::kNone;
  int64_t kernel_ns = 0;
  int64_t layout_ns = 0;
  int64_t transfer_ns = 0;
  int64_t total_ns = 0;
  int64_t static_ns = 0;  // The total as it would be without measurements.
  const UntimedPick* untimed_pick = nullptr;
  double confidence = 0;
  std::vector<Neighbour> neighbours;
};

// Whether the entry may be a candidate. If not, `reason` (when given) says why.
bool Admits(const RankInput& input, const RankEntry& entry, std::string* reason);

using RankOrder = absl::InlinedVector<const RankEntry*, 16>;

// Keeps, in order and per device, the winner, the best of each backend and the Pareto frontier
// over time, precision and workspace, at most 32; then fills to eight with the next fastest.
void Retain(RankOrder& order);

// To bring the inputs to the site. Data on another device goes through host memory.
int64_t InboundTransferNs(const RankInput& input, const Site& site);

// The memory that the site must still find for the tensors of a run.
int64_t UnplacedBytes(const RankInput& input, const Site& site);

// Prices the unmeasured ones of a site's admitted entries from the measurements of other problems,
// where those say more than an estimate.
void Predict(const RankInput& input, const Site& site, std::span<RankEntry* const> entries);

Provenance ProvenanceOf(const RankEntry& entry);

// Why the first of a non-empty order is first.
std::string DescribeDecision(const RankInput& input, const RankOrder& order);

// Why there is no candidate, and what is available.
std::string DescribeNoKernel(const RankInput& input, const std::vector<Rejection>& rejected);

}  // namespace kjudge
