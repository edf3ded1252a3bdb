#pragma once

#include <optional>

#include "server/sharing/choice.h"

namespace kjudge {

// What the caller of an external op is in a position to do.
struct Readiness {
  bool can_tune = false;
  bool is_in_time = false;
  bool is_newcomer = false;
  bool has_led_search = false;
  std::optional<Errand> leased_for;  // If it has just been given the problem's lease.
};

// Where an ask for an external op stands, and the work that is missing.
struct Assessment {
  Choice::Standing standing;
  bool is_settled = false;  // Its job's pick is made, and no timings are wanted beside it.
  Errand errand = Errand::kFillGaps;
  absl::StatusOr<LeaseOrder> order = LeaseOrder{};  // Empty if it is to take the pick.
};

// Reads memory only, on any thread. It ranks every variant.
absl::StatusOr<Assessment> Assess(const Choice& choice, const Ledger& ledger,
                                  const Readiness& caller);

}  // namespace kjudge
