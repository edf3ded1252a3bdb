#pragma once

#include <string>

#include "absl/status/status.h"

namespace kjudge {

// Refuses what client/python/kjudge/_launch/settings.py would, while nothing has been started yet.
absl::Status CheckKernelSettings(const std::string& path);

}  // namespace kjudge
