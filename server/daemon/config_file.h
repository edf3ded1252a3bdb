#pragma once

#include <string>
#include <vector>

#include "kernels/base/status.h"

namespace kjudge {

// One `key = value` line, or `key = [value, value]`.
struct Setting {
  std::string place;  // "FILE:LINE".
  std::string key;    // In lower case, with hyphens.
  std::vector<std::string> values;
};

// An error names the line and never quotes it, since it may hold a password.
absl::StatusOr<std::vector<Setting>> ReadConfigFile(const std::string& path);

}  // namespace kjudge
