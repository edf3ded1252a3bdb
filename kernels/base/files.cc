#include "kernels/base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "absl/strings/match.h"
#include "kernels/base/file_descriptor.h"
#include "kernels/base/host.h"
#include "kernels/base/text.h"

namespace kjudge {

absl::StatusOr<std::string> ReadFile(const std::string& path, const FileKind& kind) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat found = {};
  if (!file || fstat(file.get(), &found) != 0)
    return SystemError(absl::StatusCode::kInvalidArgument, "open " + path);
  const bool is_pipe = !S_ISREG(found.st_mode);
  const int64_t most = is_pipe ? std::min(kind.most_bytes, kMaxPipeBytes) : kind.most_bytes;
  const auto too_large = [&] {
    return Invalid(path, " is above the limit of ", FormatBytes(most), " for ", kind.name,
                   most < kind.most_bytes ? " from a pipe; save it to a file" : "");
  };
  if (found.st_size > most) return too_large();
  std::string text;
  std::array<char, 16 << 10> block{};
  for (;;) {
    const ssize_t count = read(file.get(), block.data(), block.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return SystemError(absl::StatusCode::kInvalidArgument, "read " + path);
    if (count > most - std::ssize(text)) return too_large();
    // Growing by doubling would hold the text twice.
    if (text.size() >= block.size()) text.reserve(is_pipe ? most : found.st_size);
    const absl::string_view part(block.data(), count);
    text.append(part.data(), part.size());
    if (count == 0 || (kind.is_text && absl::StrContains(part, '\0'))) return text;
  }
}

}  // namespace kjudge
