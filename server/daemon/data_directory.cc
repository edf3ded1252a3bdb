#include "server/daemon/data_directory.h"

#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "judge_store/sqlite/sqlite_store.h"
#include "judge_store/sqlite/store_file.h"
#include "kernels/base/host.h"

namespace kjudge {
namespace {

// Of where the path is, or would be made.
uint32_t FileSystemTypeOf(std::filesystem::path path) {
  struct statfs system = {};
  while (statfs(path.c_str(), &system) != 0 && path.has_relative_path()) path = path.parent_path();
  return system.f_type;
}

// Several machines may mount these too, though a store that is put on one is not refused.
const char* ShareableFileSystemName(uint32_t type) {
  constexpr auto kNames = std::to_array<std::pair<uint32_t, const char*>>({{0x18031977, "WEKA"},
                                                                           {0xAAD7AAEA, "PanFS"},
                                                                           {0x01161970, "GFS2"},
                                                                           {0x7461636F, "OCFS2"},
                                                                           {0x01021997, "9P"},
                                                                           {0x65735546, "FUSE"}});
  for (const auto& [known, name] : kNames) {
    if (known == type) return name;
  }
  return nullptr;
}

bool IsOnALocalDisk(const std::string& path) {
  const uint32_t type = FileSystemTypeOf(path);
  return NetworkFileSystemName(type) == nullptr && ShareableFileSystemName(type) == nullptr;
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
    if (IsOnALocalDisk(path) && MakePrivateDirectory(path)) return DataDirectory{path, why};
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
  const std::string is_on = (state.empty() ? home : state) + " is on ";
  const uint32_t type = FileSystemTypeOf(usual);
  if (const char* network = NetworkFileSystemName(type)) return OnALocalDisk(is_on + network);
  const char* shareable = ShareableFileSystemName(type);
  if (shareable == nullptr || access((usual + "/" + kStoreFileName).c_str(), F_OK) == 0)
    return DataDirectory{usual, ""};
  // In some containers, every directory is on FUSE.
  return OnALocalDisk(is_on + shareable).value_or(DataDirectory{usual, ""});
}

}  // namespace kjudge
