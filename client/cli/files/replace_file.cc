#include "client/cli/files/replace_file.h"

#include <fcntl.h>

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "kernels/base/file_descriptor.h"
#include "kernels/base/host.h"
#include "kernels/base/status.h"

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

absl::Status Replace(const std::string& path, bool durably,
                     absl::FunctionRef<absl::Status(WriteBytes)> produce) {
  // A device, pipe or link must be written through, not replaced.
  std::error_code ignored;
  const std::filesystem::file_status existing = std::filesystem::symlink_status(path, ignored);
  const bool in_place =
      std::filesystem::exists(existing) && !std::filesystem::is_regular_file(existing);
  const std::string draft = in_place ? path : absl::StrCat(path, ".", getpid(), ".tmp");
  const FileDescriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file) return SystemError(absl::StatusCode::kInvalidArgument, "write " + path);
  const auto outcome = [&path](bool done) {
    return done ? absl::OkStatus() : SystemError(absl::StatusCode::kInternal, "write " + path);
  };
  absl::Status status =
      produce([&](std::span<const std::byte> part) { return outcome(WriteAll(file.get(), part)); });
  if (in_place) return status;
  if (status.ok() && durably) status = outcome(fsync(file.get()) == 0);
  if (status.ok()) status = outcome(rename(draft.c_str(), path.c_str()) == 0);
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

}  // namespace

absl::Status ReplaceFile(const std::string& path,
                         std::initializer_list<std::span<const std::byte>> parts) {
  return Replace(path, /*durably=*/false, [parts](WriteBytes write) -> absl::Status {
    for (const std::span<const std::byte> part : parts) KJ_RETURN_IF_ERROR(write(part));
    return absl::OkStatus();
  });
}

absl::Status ReplaceFileDurably(const std::string& path,
                                absl::FunctionRef<absl::Status(WriteBytes)> produce) {
  // A link's target is replaced, so that a failure leaves the earlier copy.
  std::error_code ignored;
  const bool to_file = std::filesystem::is_symlink(path, ignored) &&
                       std::filesystem::is_regular_file(path, ignored) &&
                       !path.starts_with("/dev/");
  const std::filesystem::path target =
      to_file ? std::filesystem::canonical(path, ignored) : std::filesystem::path(path);
  KJ_RETURN_IF_ERROR(Replace(target, /*durably=*/true, produce));
  const FileDescriptor folder(open((target.parent_path() / ".").c_str(), O_RDONLY | O_CLOEXEC));
  if (folder) fsync(folder.get());
  return absl::OkStatus();
}

}  // namespace kjudge
