#include "kernels/runtime/backend.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "kernels/base/text.h"

namespace kjudge {

std::vector<std::string> NumberedDevices(absl::string_view backend, size_t count) {
  std::vector<std::string> names;
  names.reserve(count);
  for (size_t i = 0; i < count; ++i) names.push_back(absl::StrCat(backend, ":", i));
  return names;
}

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(std::span<const Backend> backends,
                                                   absl::string_view name) {
  const auto missing = [name](const auto&... why) {
    return Error(absl::StatusCode::kNotFound, "there is no device ", Quoted(name), why...);
  };
  const auto backend = std::ranges::find(backends, std::string(BackendOf(name)), &Backend::name);
  if (backend == backends.end()) {
    std::vector<std::string> known;
    for (const Backend& other : backends) known.push_back(other.name);
    return missing(Suggestion(name, known), "; the backends are ", absl::StrJoin(known, " "));
  }
  const absl::StatusOr<std::vector<std::string>> devices = backend->list();
  if (!devices.ok()) return missing(": ", devices.status().message());
  for (size_t i = 0; i < devices->size(); ++i) {
    if (NamesDevice(name, (*devices)[i])) return backend->open(i);
  }
  return missing("; available: ", absl::StrJoin(*devices, " "));
}

}  // namespace kjudge
