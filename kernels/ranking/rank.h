#pragma once

#include <optional>
#include <span>
#include <string>

#include "kernels/core/catalogue.h"
#include "kernels/core/measurement.h"
#include "kernels/core/ranked_list.h"
#include "kernels/core/requirements.h"
#include "kernels/core/standings.h"

namespace kjudge {

// A placement with what is known there.
struct Site {
  std::string device;
  const Catalogue* catalogue = nullptr;
  std::span<const Observation> observations;  // Of this problem, on this class.
  int64_t memory_bytes = kUnbounded;
  const std::string* other_host = nullptr;  // For a caller's device: its findings count too.
};

struct RankInput {
  const CheckedProblem& problem;
  const Requirements& requirements;
  std::span<const Site> sites;
  const Standings& standings;
  const std::string& host;  // Whose quarantines apply.
  absl::string_view pin;    // An operator's choice for this problem, by name.
  std::optional<ImplId> job_pick;
  Detail detail = Detail::kRetained;
  // Keeps kernels that failed on this problem alone, for a tuning run that tries them again.
  bool retry_failures = false;
};

// Enumerates, filters, prices, orders and retains. Pure: equal inputs give equal answers.
// It leaves `problem` and `structure_key` to the caller.
RankedList Rank(const RankInput& input);

}  // namespace kjudge
