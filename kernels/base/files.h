#pragma once

#include <cstdint>
#include <string>

#include "kernels/base/limits.h"
#include "kernels/base/status.h"

namespace kjudge {

// A kind of file that is read whole.
struct FileKind {
  absl::string_view name;
  int64_t most_bytes;
  // Reading stops soon after a NUL, for which the parser then refuses the file.
  bool is_text = true;
};

// Each is listed in docs/api.md.
inline constexpr FileKind kGraphFile{"a graph", kMaxGraphBytes};
inline constexpr FileKind kWorkloadFile{"a workload", 64 << 20};
inline constexpr FileKind kLockFile{"a lock file", kMaxFileBytes};
inline constexpr FileKind kSettingsFile{"a file of settings", 16 << 20};
inline constexpr FileKind kCredentialsFile{"a file of credentials", 16 << 20, /*is_text=*/false};
// For any kind. A pipe has to be held before its size is known.
inline constexpr int64_t kMaxPipeBytes = 128 << 20;

// A regular file that is above its limit is refused before any of it is read.
absl::StatusOr<std::string> ReadFile(const std::string& path, const FileKind& kind);

}  // namespace kjudge
