#include "server/daemon/claims.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <filesystem>
#include <sstream>

#include "kernels/base/host.h"

namespace kjudge {
namespace {

constexpr absl::StatusCode kRefused = absl::StatusCode::kFailedPrecondition;

constexpr const char* kDirectoryLock = "/kjudged.lock";

std::optional<ClaimNote> NoteIn(const std::string& path) {
  ClaimNote note;
  std::istringstream text(ReadSystemFile(path));
  return (text >> note.pid >> note.has_served) ? std::optional(note) : std::nullopt;
}

absl::StatusOr<FileDescriptor> LockFile(const std::string& path, const std::string& what) {
  const std::filesystem::path directory = std::filesystem::path(path).parent_path();
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) return Error(kRefused, "cannot create ", directory.string(), ": ", error.message());
  FileDescriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!file) return SystemError(kRefused, "open " + path);
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
  if (errno != EWOULDBLOCK) return SystemError(kRefused, "lock " + path);
  const std::optional<ClaimNote> note = NoteIn(path);
  return Error(
      absl::StatusCode::kAlreadyExists, what, " is already in use by another kjudged",
      note ? absl::StrCat(", which a client started; to stop it, run: kill ", note->pid) : "");
}

absl::StatusOr<FileDescriptor> ClaimSocketPath(const Address& address) {
  KJ_ASSIGN_OR_RETURN(FileDescriptor lock, LockFile(address.path + ".lock", address.ToString()));
  if (std::error_code ignored;
      std::filesystem::read_symlink(address.path, ignored).filename() == kInnerSocketName) {
    unlink(address.path.c_str());
    unlink(address.BufferSocketPath().c_str());
  }
  struct stat found = {};
  if (lstat(address.path.c_str(), &found) != 0) return lock;
  if (!S_ISSOCK(found.st_mode)) return Error(kRefused, address.path, " exists and is not a socket");
  sockaddr_un name{.sun_family = AF_UNIX};
  address.path.copy(name.sun_path, sizeof(name.sun_path) - 1);
  const FileDescriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&name), sizeof(name)) != 0 &&
      errno == ECONNREFUSED)
    return lock;
  return Error(kRefused, address.ToString(), " is already in use by another program");
}

// Binds once, only to give a plain error before any slow work. gRPC's own bind decides.
template <typename SocketAddress>
absl::Status ProbePort(int family, const SocketAddress& name, const Address& address) {
  const FileDescriptor probe(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  if (bind(probe.get(), reinterpret_cast<const sockaddr*>(&name), sizeof(name)) == 0)
    return absl::OkStatus();
  return SystemError(kRefused, "listen on " + address.ToString());
}

absl::Status CheckPort(const Address& address) {
  const uint16_t port = htons(address.port);
  sockaddr_in v4{.sin_family = AF_INET, .sin_port = port};
  if (inet_pton(AF_INET, address.host.c_str(), &v4.sin_addr) == 1)
    return ProbePort(AF_INET, v4, address);
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = port};
  if (inet_pton(AF_INET6, address.host.c_str(), &v6.sin6_addr) == 1)
    return ProbePort(AF_INET6, v6, address);
  return absl::OkStatus();  // A name is for gRPC to look up.
}

}  // namespace

absl::StatusOr<FileDescriptor> ClaimDataDirectory(const std::string& directory) {
  absl::StatusOr<FileDescriptor> claim =
      LockFile(directory + kDirectoryLock, "the data directory " + directory);
  if (claim.status().code() != kRefused) return claim;
  return Error(kRefused, claim.status().message(),
               "; the data directory must be writable, and XDG_STATE_HOME or --data-dir moves it");
}

absl::StatusOr<FileDescriptor> ClaimAddress(const Address& address) {
  if (!address.path.empty()) return ClaimSocketPath(address);
  KJ_RETURN_IF_ERROR(CheckPort(address));
  return FileDescriptor();
}

std::optional<ClaimNote> NoteInDataDirectory(const std::string& directory) {
  return NoteIn(directory + kDirectoryLock);
}

void WriteNote(const FileDescriptor& claim, std::optional<ClaimNote> note) {
  const std::string text = note ? absl::StrCat(note->pid, note->has_served ? " 1\n" : " 0\n") : "";
  // In this order, so that a reader never finds it empty in between.
  std::ignore = pwrite(claim.get(), text.data(), text.size(), 0);
  std::ignore = ftruncate(claim.get(), static_cast<off_t>(text.size()));
}

}  // namespace kjudge
