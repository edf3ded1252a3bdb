#include "client/cli/replace_file.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "kernels/core/file_descriptor.h"
#include "kernels/core/host.h"

namespace kjudge {
namespace {

bool WriteAll(int fd, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count <= 0) return false;
    bytes = bytes.subspan(count);
  }
  return true;
}

}  // namespace

absl::Status ReplaceFile(const std::string& path,
                         std::initializer_list<std::span<const std::byte>> parts) {
  // A device, pipe or link must be written through, not replaced.
  std::error_code ignored;
  const std::filesystem::file_status existing = std::filesystem::symlink_status(path, ignored);
  const bool in_place =
      std::filesystem::exists(existing) && !std::filesystem::is_regular_file(existing);
  const std::string draft = in_place ? path : absl::StrCat(path, ".", getpid(), ".tmp");
  const FileDescriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file) return SystemError(absl::StatusCode::kInvalidArgument, "write " + path);
  const auto write_part = [&file](std::span<const std::byte> part) {
    return WriteAll(file.get(), part);
  };
  if (std::ranges::all_of(parts, write_part) &&
      (in_place || rename(draft.c_str(), path.c_str()) == 0)) {
    return absl::OkStatus();
  }
  const absl::Status error = SystemError(absl::StatusCode::kInternal, "write " + path);
  if (!in_place) unlink(draft.c_str());
  return error;
}

}  // namespace kjudge
