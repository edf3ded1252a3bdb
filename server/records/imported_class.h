#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "kernels/core/device_class.h"

namespace kjudge {

// Imported rows have classes of their own, whose names end in "imported", so that they never pass
// for this cluster's measurements.
bool IsImportedClass(absl::string_view name);

// For a name that a user gave: a word or two ("H100 PCIe"), or a class's whole name. An empty
// backend takes that of an earlier import of the name, or `likely_backend`.
DeviceClass ImportedClass(const std::string& name, const std::string& backend,
                          const std::string& likely_backend,
                          const std::map<std::string, DeviceClass>& stored);

// Solutions are numbered afresh by each library version, so each set of validators is a class.
DeviceClass TunableClass(const std::vector<std::pair<std::string, std::string>>& validators);

}  // namespace kjudge
