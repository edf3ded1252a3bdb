#include "server/records/stored_classes.h"

#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/base/limits.h"
#include "kernels/base/text.h"

namespace kjudge {

std::optional<DeviceClass> ParseClassName(const std::string& name) {
  const std::vector<std::string> parts = absl::StrSplit(name, '/');
  if (parts.size() < 3 || !CheckDeviceName(parts[0]).ok()) return std::nullopt;
  DeviceClass parsed{.backend = parts[0], .model = parts[1], .architecture = parts[2]};
  for (absl::string_view part : std::span(parts).subspan(3)) {
    int count = 0;
    if (absl::EndsWith(part, "k") && absl::SimpleAtoi(absl::StripSuffix(part, "k"), &count)) {
      parsed.cache_bytes = int64_t{count} * 1024;
    } else if (absl::EndsWith(part, "sm") &&
               absl::SimpleAtoi(absl::StripSuffix(part, "sm"), &count)) {
      parsed.multiprocessors = count;
    } else {
      parsed.driver = std::string(part);
    }
  }
  return parsed.Name() == name && !parsed.model.empty() ? std::optional(parsed) : std::nullopt;
}

std::vector<SharedCatalogue> CataloguesOfClass(const std::string& name, const Index& index) {
  std::vector<SharedCatalogue> catalogues;
  if (const auto found = index.classes().find(name); found != index.classes().end()) {
    for (const StoredCatalogue& stored : found->second.catalogues)
      catalogues.push_back(stored.catalogue);
  }
  for (const auto& [op, entry] : index.sharing().ops()) {
    for (const StoredDeclaration& stored : entry.declarations) {
      if (stored.catalogue->class_name() == name) catalogues.push_back(stored.catalogue);
    }
  }
  return catalogues;
}

std::map<std::string, const Catalogue*> StoredClasses(const Index& index) {
  std::map<std::string, const Catalogue*> classes;
  for (const auto& [name, entry] : index.classes()) {
    if (!entry.catalogues.empty()) classes[name] = entry.catalogues[0].catalogue.get();
  }
  for (const auto& [op, entry] : index.sharing().ops()) {
    for (const StoredDeclaration& stored : entry.declarations) {
      classes.try_emplace(stored.catalogue->class_name(), stored.catalogue.get());
    }
  }
  return classes;
}

absl::StatusOr<std::string> ClassNamedBy(const std::string& part, const Index& index) {
  std::vector<std::string> stored;
  std::vector<std::string> matches;
  std::vector<std::string> of_that_model;
  // Spelled as in a class's name, between slashes: "H100 PCIe" is /h100-pcie/.
  const std::string as_model = DeviceClass{.model = part}.Name();
  const std::string slug = as_model.substr(1, as_model.size() - 2);
  for (const auto& [name, catalogue] : StoredClasses(index)) {
    if (name == part) return name;
    stored.push_back(name);
    if (absl::StrContains(name, absl::AsciiStrToLower(part)) ||
        (!slug.empty() && absl::StrContains(name, slug)))
      matches.push_back(name);
    if (name.find(as_model) == name.find('/')) of_that_model.push_back(name);
  }
  if (of_that_model.size() == 1) return of_that_model[0];
  if (matches.size() == 1) return matches[0];
  if (matches.empty()) {
    return Error(absl::StatusCode::kNotFound, "no stored device class matches ", Quoted(part),
                 "; the store has ", stored.empty() ? "none" : absl::StrJoin(stored, " "));
  }
  return Invalid(Quoted(part), " matches several device classes: ", absl::StrJoin(matches, " "));
}

absl::StatusOr<std::string> OptionalClassNamedBy(const std::string& part, const Index& index) {
  if (part.empty()) return part;
  return ClassNamedBy(part, index);
}

absl::Status CheckRoomForClass(const std::string& name, const Index& index) {
  if (index.classes().contains(name) || index.classes().size() < kMaxDeviceClasses)
    return absl::OkStatus();
  return Invalid("the store is at its limit of ", kMaxDeviceClasses, " device classes");
}

}  // namespace kjudge
