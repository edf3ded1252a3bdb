#include "server/records/imported_class.h"

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "kernels/base/hash.h"
#include "server/records/stored_classes.h"

namespace kjudge {
namespace {

constexpr const char* kImportedMark = "imported";
constexpr const char* kUnknownBackend = "unknown";

}  // namespace

bool IsImportedClass(absl::string_view name) { return absl::EndsWith(name, kImportedMark); }

DeviceClass ImportedClass(const std::string& name, const std::string& backend,
                          const std::string& likely_backend,
                          const std::map<std::string, DeviceClass>& stored) {
  if (std::optional<DeviceClass> whole = ParseClassName(name)) {
    if (!IsImportedClass(name)) whole->driver += absl::StrCat(" ", kImportedMark);
    return *whole;
  }
  const auto with = [&name](const std::string& its_backend) {
    return DeviceClass{.backend = its_backend, .model = name, .architecture = kImportedMark};
  };
  // Files that state a backend and files that do not share one class, whichever came first.
  for (const std::string& earlier : {backend, std::string(kUnknownBackend)}) {
    if (stored.contains(with(earlier).Name())) return with(earlier);
  }
  if (!backend.empty()) return with(backend);
  for (const auto& [stored_name, device_class] : stored) {
    DeviceClass named = with(device_class.backend);
    if (named.Name() == stored_name) return named;
  }
  return with(likely_backend.empty() ? kUnknownBackend : likely_backend);
}

DeviceClass TunableClass(const std::vector<std::pair<std::string, std::string>>& validators) {
  std::map<std::string, std::string> by_name(validators.begin(), validators.end());
  const std::string digest =
      FormatRevision(StableHash(absl::StrJoin(by_name, "\n", absl::PairFormatter("="))));
  const bool is_rocm = std::ranges::any_of(by_name, [](const auto& validator) {
    return absl::StartsWith(validator.first, "ROC") || absl::StartsWith(validator.first, "HIP") ||
           absl::StartsWith(validator.first, "GCN");
  });
  // These are like "gfx90a:sramecc+:xnack-" and "9.0:NVIDIA H200".
  const std::string& architecture = by_name["GCN_ARCH_NAME"];
  const std::string& device = by_name["CUDA_DEVICE"];
  const std::string gpu = is_rocm ? architecture.substr(0, architecture.find(':'))
                                  : device.substr(device.find(':') + 1);
  return {.backend = is_rocm ? "rocm" : "cuda",
          .model = gpu.empty() ? "unnamed" : gpu,
          .architecture = absl::StrCat("pytorch ", by_name["PT_VERSION"], " ", digest.substr(0, 6)),
          .driver = kImportedMark};
}

}  // namespace kjudge
