#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/match.h"
#include "kernels/core/impl_id.h"

namespace kjudge {

// Raised when a change to the Judge makes earlier timings incomparable; those stop ranking.
inline constexpr int kProtocolVersion = 1;
inline constexpr int kMaxRetakes = 3;

// The numbers are sent and stored: append only.
enum class Failure : uint8_t {
  kNone,
  kWrong,  // A bad result, or a write outside the output.
  kError,  // The kernel itself declined.
  kCrash,
  kHang,
};

// What one host found for one kernel on one problem.
struct Measurement {
  int64_t median_ns = 0;
  int64_t spread_ns = 0;  // Interquartile range.
  int64_t layout_ns = 0;  // Of the copies to contiguous, which median_ns leaves out.
  int64_t anchor_ns = 0;  // The anchor's median in the same run, if there was one.
  int64_t unix_seconds = 0;
  uint64_t run = 0;  // Equal for kernels that were timed interleaved.
  double error = 0;
  int32_t samples = 0;
  uint8_t protocol = kProtocolVersion;
  uint8_t retakes = 0;
  bool contended = false;
  Failure failure = Failure::kNone;
  std::string host;
  std::string reason;      // For a failure.
  std::string found_name;  // Of a kernel that no catalogue lists: see found_kernel.h.

  bool operator==(const Measurement&) const = default;
};

// Imported rows name their file in place of a host, and kernels that only they know have this
// source.
inline constexpr absl::string_view kImportSource = "import";
inline constexpr absl::string_view kImportHostPrefix = "import:";

inline bool IsImported(const ImplId& kernel) { return kernel.kernel_source == kImportSource; }
inline bool IsImportHost(absl::string_view host) {
  return absl::StartsWith(host, kImportHostPrefix);
}

// A problem's pick for as long as it has no timings: a predicted variant that passed its check
// there, or a winner that another tool gave no time for.
struct UntimedPick {
  std::string device_class;
  std::string problem;  // A ProblemKey.
  ImplId kernel;
  uint64_t reference = 0;  // If it was checked: the revision hash of its op's first variant.
  std::string host;
};

// A measurement with its whole key.
struct KeyedMeasurement {
  std::string device_class;
  std::string problem;  // A ProblemKey.
  ImplId kernel;
  // A kernel measured earlier and timed again in this run, which ties the two runs together.
  std::optional<ImplId> anchor;
  Measurement value;

  bool operator==(const KeyedMeasurement&) const = default;
};

// A measurement among those of one problem and device class. The ImplIds are shared, not owned.
// Lists of these are ordered by kernel, then host.
struct Observation {
  const ImplId* kernel = nullptr;
  const ImplId* anchor = nullptr;
  Measurement value;
};

}  // namespace kjudge
