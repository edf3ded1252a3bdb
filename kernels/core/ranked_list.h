#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/core/impl_id.h"

namespace kjudge {

// Where a candidate's kernel time comes from. The numbers are sent: append only.
enum class Evidence : uint8_t { kNone, kEstimated, kPredicted, kMeasured };

inline absl::string_view NameOf(Evidence evidence) {
  switch (evidence) {
    case Evidence::kEstimated:
      return "estimated";
    case Evidence::kPredicted:
      return "predicted";
    case Evidence::kMeasured:
      return "measured";
    case Evidence::kNone:
      break;
  }
  return "none";
}

// How much an answer holds. Each level includes the ones before it.
enum class Detail : uint8_t {
  kRetained,    // The candidates worth keeping.
  kRejections,  // The problem's spelling, and why the other kernels were refused.
  kAll,         // Every candidate.
  kExplained,   // What decided, and the measurements behind each candidate.
};

// A kernel's measurement on another problem, on which a prediction rests.
struct Neighbour {
  std::string problem;
  double distance = 0;   // In doublings of a size.
  int64_t total_ns = 0;  // Both are 0 if it failed there.
  double over_best = 0;

  bool operator==(const Neighbour&) const = default;
};

// The measurements behind a candidate.
struct Provenance {
  int64_t samples = 0;
  int64_t spread_ns = 0;
  int64_t newest_unix_seconds = 0;
  double observed_error = 0;
  bool contended = false;
  std::vector<std::string> hosts;
  std::vector<Neighbour> neighbours;  // The nearest few, for a prediction.

  bool operator==(const Provenance&) const = default;
};

// Of a prediction's calls, times its doubt, times its kernel's time. A wrong pick typically loses a
// tenth of its time, and tuning takes about half a second.
inline constexpr double kStakeThatRepaysTuningNs = 5e9;

struct Candidate {
  ImplId impl_id;
  std::string name;
  std::string device;
  bool verified = false;
  Evidence evidence = Evidence::kNone;
  int64_t kernel_ns = 0;
  int64_t layout_ns = 0;
  int64_t transfer_ns = 0;
  int64_t total_ns = 0;
  double error_bound = 0;
  int64_t workspace_bytes = 0;
  Provenance provenance;  // With Detail::kExplained.
  // The runs that wait for the device. It counts in the total only when the daemon runs the kernel.
  int64_t queue_ns = 0;
  // For a prediction: the chance that no other kernel of its device is over 5% faster.
  double confidence = 0;
  // Known in the daemon only: a variant that may be used though it is not verified.
  bool unchecked = false;

  bool cleared() const { return verified || unchecked; }
  bool operator==(const Candidate&) const = default;
};

struct Rejection {
  ImplId impl_id;
  std::string name;
  std::string device;
  std::string reason;

  bool operator==(const Rejection&) const = default;
};

struct RankedList {
  std::string problem;
  std::string structure_key;          // Empty when there is none.
  std::vector<Candidate> candidates;  // The pick is first.
  std::vector<Rejection> rejected;
  std::string decision;   // With Detail::kExplained: why the first is first.
  std::string no_kernel;  // Without candidates: why, and what is available.

  bool operator==(const RankedList&) const = default;
};

}  // namespace kjudge
