#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/core/impl_id.h"

namespace kjudge {

// Raised when the Judge's check becomes stricter, so that what passed before is checked again.
inline constexpr uint8_t kCheckVersion = 2;

// The numbers are stored: append only.
enum class Ruling : uint8_t {
  kPassed,
  kUnchecked,  // It may be used, though a wrong result would not have been seen.
  kFailed,
};

struct VariantVerdict {
  uint64_t variant = 0;  // Its ImplId's revision hash.
  Ruling ruling = Ruling::kPassed;
  std::string reason;  // For a failure.

  bool operator==(const VariantVerdict&) const = default;
};

// How an external problem's variants fared in one context. A context stands for all that a verdict
// depends on and a revision leaves out: the check's own version, the reference, and values that may
// differ between ranks. Timings are shared by all contexts.
struct Verdicts {
  std::string device_class;
  std::string problem;  // A ProblemKey.
  uint64_t context = 0;
  std::vector<VariantVerdict> by_variant;  // Ascending.
  std::string host;                        // That added to them last.

  const VariantVerdict* On(const ImplId& kernel) const {
    const uint64_t hash = kernel.kernel_revision_hash;
    const auto at = std::ranges::lower_bound(by_variant, hash, {}, &VariantVerdict::variant);
    return at != by_variant.end() && at->variant == hash ? &*at : nullptr;
  }
};

// A problem's winner from before it was timed again. It stays first unless it is clearly behind,
// since another kernel gives other bits.
struct Incumbent {
  std::string device_class;
  std::string problem;
  ImplId kernel;
};

}  // namespace kjudge
