#include "server/daemon/data_directory.h"

#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <filesystem>

#include "judge_store/sqlite/store_file.h"
#include "kernels/base/host.h"

namespace kjudge {
namespace {

// Where the path is, or would be made. Null for a local disk.
const char* NetworkFileSystemOf(std::filesystem::path path) {
  struct statfs system = {};
  while (statfs(path.c_str(), &system) != 0) {
    if (!path.has_relative_path()) return nullptr;
    path = path.parent_path();
  }
  return NetworkFileSystemName(system.f_type);
}

// Anybody may have made that name first.
bool MakePrivateDirectory(const std::string& path) {
  mkdir(path.c_str(), 0700);
  struct stat found = {};
  return lstat(path.c_str(), &found) == 0 && S_ISDIR(found.st_mode) && found.st_uid == getuid();
}

absl::StatusOr<DataDirectory> OnALocalDisk(const std::string& why) {
  for (const char* parent : {"/var/tmp", "/tmp"}) {
    const std::string path = absl::StrCat(parent, "/kjudge-", getuid());
    if (NetworkFileSystemOf(path) == nullptr && MakePrivateDirectory(path))
      return DataDirectory{path, why};
  }
  return Error(absl::StatusCode::kFailedPrecondition, why,
               ", and neither /var/tmp nor /tmp can take the store; name a directory on a local "
               "disk in XDG_STATE_HOME or --data-dir");
}

}  // namespace

absl::StatusOr<DataDirectory> DefaultDataDirectory() {
  const std::string state = Environment("XDG_STATE_HOME");
  const std::string home = Environment("HOME");
  if (state.empty() && home.empty()) return OnALocalDisk("HOME is not set");
  const std::string usual = (state.empty() ? home + "/.local/state" : state) + "/kjudge";
  const char* network = NetworkFileSystemOf(usual);
  if (network == nullptr) return DataDirectory{usual, ""};
  return OnALocalDisk(absl::StrCat(state.empty() ? home : state, " is on ", network));
}

}  // namespace kjudge
