#pragma once

#include <memory>
#include <span>
#include <string>

#include "absl/container/inlined_vector.h"
#include "judge_store/index.h"
#include "kernels/core/requirements.h"
#include "server/devices/device_set.h"
#include "server/records/stored_classes.h"

namespace kjudge {

// What a placement stands for.
struct Target {
  std::string name;
  std::shared_ptr<const Catalogue> catalogue;
  // The daemon's device, or for a caller's own hardware, one of the same class. May be null then.
  ManagedDevice* device = nullptr;
  bool callers_own = false;
  std::string host;  // The caller's, if it named one.
};
using Targets = absl::InlinedVector<Target, 2>;

// As a JobPickKey has it.
std::string HardwareOf(const Targets& targets);

// In order and without repeats. No placements give every device; a device that the daemon lacks
// adds nothing. NOT_FOUND for a class that is not stored.
absl::StatusOr<Targets> ResolvePlacements(std::span<const Placement> placements,
                                          const Devices& devices, const Index& index);

// Why placements that resolved to nothing did, and what there is instead.
std::string DescribeNoTarget(std::span<const Placement> placements, const Devices& devices);

// What a job's request with no placements gets. A software GPU is left out, or installing or
// upgrading its driver would give every job and lock file other hardware.
std::vector<Placement> PlacementsForJobs(const Devices& devices);

}  // namespace kjudge
