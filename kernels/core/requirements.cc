#include "kernels/core/requirements.h"

#include <cmath>

#include "kernels/base/limits.h"
#include "kernels/base/text.h"
#include "kernels/core/problem.h"

namespace kjudge {

absl::Status Validate(const Constraints& constraints) {
  const Requirements& requirements = constraints.requirements;
  if (const double error = requirements.max_error.value_or(0); !std::isfinite(error) || error < 0) {
    return Invalid("the largest error must be a finite number of 0 or more, got ", error);
  }
  if (const int64_t cap = requirements.max_workspace_bytes.value_or(0); cap < 0) {
    return Invalid("the workspace cap must be 0 or more, got ", cap);
  }
  if (requirements.threads < 0 || requirements.threads > kMaxThreads) {
    return Invalid("the thread budget must be from 1 to the limit of ", kMaxThreads, ", got ",
                   requirements.threads);
  }
  if (constraints.placements.size() > kMaxPlacements) {
    return Invalid(constraints.placements.size(), " placements are above the limit of ",
                   kMaxPlacements);
  }
  for (const Placement& placement : constraints.placements) {
    if (!placement.device_class.empty()) {
      KJ_RETURN_IF_ERROR(CheckName("a device class's name", placement.device_class));
    }
    if (!placement.host.empty()) KJ_RETURN_IF_ERROR(CheckName("a host's name", placement.host));
    if (!placement.device.empty() || placement.device_class.empty()) {
      KJ_RETURN_IF_ERROR(CheckDeviceName(placement.device));
    }
  }
  return absl::OkStatus();
}

}  // namespace kjudge
