#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kernels/base/status.h"

namespace kjudge {

struct Requirements {
  // The largest error over the reference's largest magnitude. Without one, kernels that compute
  // below their operands' precision are refused.
  std::optional<double> max_error;
  bool deterministic = false;  // The same bits on every run.
  std::optional<int64_t> max_workspace_bytes;
  int threads = 0;  // The CPU thread budget. 0 leaves it to the client's default, then unlimited.

  bool operator==(const Requirements&) const = default;
};

// A device that may be considered.
struct Placement {
  // One of the daemon's ("cuda:0"), or all of a backend ("vulkan"). With `device_class`, the
  // caller's own name for its device, which may be left empty.
  std::string device;
  // Hardware that is not the daemon's: a stored class's name, or any unique part of it.
  std::string device_class;
  // With `device_class`: the Catalogue::id of the caller's own kernels. 0 takes the class's newest.
  uint64_t catalogue = 0;
  // With `device_class`: the caller's host, whose quarantines apply as well as the daemon's.
  std::string host;

  bool operator==(const Placement&) const = default;
};

// What a request asks besides the problem.
struct Constraints {
  Requirements requirements;
  std::vector<Placement> placements;  // None means every device of the daemon.

  bool operator==(const Constraints&) const = default;
};

absl::Status Validate(const Constraints& constraints);

}  // namespace kjudge
