#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/core/catalogue.h"
#include "kernels/core/measurement.h"
#include "kernels/core/ranked_list.h"
#include "kernels/core/requirements.h"
#include "kernels/core/standings.h"
#include "kernels/core/verdicts.h"

namespace kjudge {

class MeasuredShapes;

// A placement with what is known there.
struct Site {
  std::string device;
  const Catalogue* catalogue = nullptr;
  std::span<const Observation> observations;  // Of this problem, on this class.
  int64_t memory_bytes = kUnbounded;
  const std::string* other_host = nullptr;  // For a caller's device: its findings count too.
  int64_t largest_tensor_bytes = kUnbounded;
  const DeviceRates* link = nullptr;  // This very device's transfer rates, if not its class's.
  // As things stand. They decide only for a run, since a pick must not change by the moment.
  int64_t free_bytes = kUnbounded;
  int64_t queue_ns = 0;
  const MeasuredShapes* shapes = nullptr;  // Without them, nothing is predicted.
  std::vector<const UntimedPick*> untimed_picks;
  std::vector<const Verdicts*> verdicts;  // Of an external problem, the newest first.
  const ImplId* incumbent = nullptr;
  bool searched = false;  // What the search left untried is not predicted to beat what it found.
};

// The transfer rates of a device that may hold an operand.
struct DeviceLink {
  absl::string_view device;
  const DeviceRates* rates = nullptr;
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
  std::span<const DeviceLink> links;  // For devices that are not among the sites.
  bool to_run = false;                // The daemon is about to run the winner.
  absl::string_view output_device;    // Where that run's output already has room, if anywhere.
  // Whose verdicts count. With none, each variant's newest does; with 0, a timing stands for one.
  std::optional<uint64_t> context;
};

// Enumerates, filters, prices, orders and retains. Pure: equal inputs give equal answers.
// It leaves `problem` and `structure_key` to the caller.
RankedList Rank(const RankInput& input);

}  // namespace kjudge
