#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "judge_store/index.h"

namespace kjudge {

using SharedCatalogue = std::shared_ptr<const Catalogue>;

// The inverse of DeviceClass::Name, but for letter case and punctuation.
std::optional<DeviceClass> ParseClassName(const std::string& name);
// Its catalogues, best first, and then its declarations'.
std::vector<SharedCatalogue> CataloguesOfClass(const std::string& name, const Index& index);
// Each class that has a catalogue or a declaration, with the best of those.
std::map<std::string, const Catalogue*> StoredClasses(const Index& index);
// The whole name of the one class that has `part` as its model, or else in its name.
absl::StatusOr<std::string> ClassNamedBy(const std::string& part, const Index& index);
// The same, but an empty part stays empty.
absl::StatusOr<std::string> OptionalClassNamedBy(const std::string& part, const Index& index);
absl::Status CheckRoomForClass(const std::string& name, const Index& index);

}  // namespace kjudge
