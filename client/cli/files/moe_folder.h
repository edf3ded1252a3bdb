#pragma once

#include <string>

#include "absl/status/status.h"

namespace kjudge {

// Takes the daemon's JSON object of MoE configs, and writes each into the folder under its name.
// A single config may also go to a path that ends in .json, or with no path to standard output.
absl::Status WriteMoeFolder(const std::string& json, const std::string& path);

}  // namespace kjudge
