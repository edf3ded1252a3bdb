#include "server/exchange/imported_class.h"

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "kernels/core/hash.h"
#include "server/placements.h"

namespace kjudge {
namespace {

constexpr const char* kImportedMark = "imported";

}  // namespace

bool IsImportedClass(absl::string_view name) { return absl::EndsWith(name, kImportedMark); }

DeviceClass ImportedClass(const std::string& name, const std::string& backend,
                          const std::string& likely_backend, const Index& index) {
  if (std::optional<DeviceClass> whole = ParseClassName(name)) {
    if (!IsImportedClass(name)) whole->driver += absl::StrCat(" ", kImportedMark);
    return *whole;
  }
  DeviceClass named{.backend = backend, .model = name, .architecture = kImportedMark};
  if (!backend.empty()) return named;
  for (const auto& [stored_name, catalogue] : StoredClasses(index)) {
    named.backend = catalogue->device_class().backend;
    if (named.Name() == stored_name) return named;
  }
  named.backend = likely_backend.empty() ? "unknown" : likely_backend;
  return named;
}

DeviceClass TunableClass(const std::vector<std::pair<std::string, std::string>>& validators) {
  std::map<std::string, std::string> by_name(validators.begin(), validators.end());
  const std::string digest =
      FormatRevision(StableHash(absl::StrJoin(by_name, "\n", absl::PairFormatter("="))));
  const bool is_rocm = std::ranges::any_of(by_name, [](const auto& validator) {
    return absl::StartsWith(validator.first, "ROC") || absl::StartsWith(validator.first, "HIP") ||
           absl::StartsWith(validator.first, "GCN");
  });
  const std::string& gpu = by_name["GCN_ARCH_NAME"];
  return {.backend = is_rocm ? "rocm" : "cuda",
          .model = gpu.empty() ? "unnamed" : gpu.substr(0, gpu.find(':')),
          .architecture = absl::StrCat("pytorch ", by_name["PT_VERSION"], " ", digest.substr(0, 6)),
          .driver = kImportedMark};
}

}  // namespace kjudge
