#include "judge_store/sqlite/store_file.h"

#include <fcntl.h>
#include <sys/vfs.h>

#include <filesystem>

#include "kernels/base/file_descriptor.h"
#include "kernels/base/hash.h"
#include "kernels/base/host.h"

namespace kjudge {
namespace {

absl::Status CheckLocalDisk(const std::string& directory) {
  struct statfs system = {};
  if (statfs(directory.c_str(), &system) != 0) {
    return SystemError(absl::StatusCode::kFailedPrecondition, "use " + directory);
  }
  const char* name = NetworkFileSystemName(system.f_type);
  if (name == nullptr) return absl::OkStatus();
  return Error(
      absl::StatusCode::kFailedPrecondition, directory, " is on ", name,
      ", where SQLite's write-ahead log is unsafe; give --data-dir a directory on a local disk");
}

// Made under another name first, so that a file at `path` is always a whole store or a damaged one.
absl::Status CreateStoreFile(const std::string& path, const std::string& directory,
                             const std::vector<Migration>& migrations) {
  const std::string draft = path + ".new";
  for (const std::string& stale : {draft, draft + "-journal", path + "-wal", path + "-shm"})
    unlink(stale.c_str());
  {
    KJ_ASSIGN_OR_RETURN(Database database, Database::Open(draft, Database::Mode::kCreate));
    KJ_RETURN_IF_ERROR(Migrate(database, migrations));
  }
  const FileDescriptor folder(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (rename(draft.c_str(), path.c_str()) != 0 || fsync(folder.get()) != 0) {
    return SystemError(absl::StatusCode::kInternal, "create " + path);
  }
  return absl::OkStatus();
}

absl::Status InspectStoreFile(const std::string& path, int64_t newest_version) {
  const auto damaged = [&path](absl::string_view how) {
    return Error(absl::StatusCode::kDataLoss, "the store ", path, " is damaged: ", how);
  };
  // SQLite would take an empty file for a new database, and delete its write-ahead log.
  if (std::error_code ignored; std::filesystem::file_size(path, ignored) == 0)
    return damaged("it is empty");
  KJ_ASSIGN_OR_RETURN(Database database, Database::Open(path, Database::Mode::kInspect));
  KJ_ASSIGN_OR_RETURN(const int64_t application, database.QueryInteger("PRAGMA application_id"));
  KJ_ASSIGN_OR_RETURN(const int64_t version, database.QueryInteger("PRAGMA user_version"));
  if (application != kApplicationId || version < 1)
    return damaged("it is not marked as a kjudge store");
  if (const absl::Status known = CheckFormat("the store " + path, version, newest_version);
      !known.ok())
    return Error(known.code(), known.message(), ", or use another --data-dir");
  // The check seeks in the index for every row, which a large store's pages would not all be cached
  // for.
  KJ_RETURN_IF_ERROR(database.Execute("PRAGMA mmap_size = 2000000000"));
  KJ_ASSIGN_OR_RETURN(Statement check, database.Prepare("PRAGMA integrity_check(1)"));
  KJ_RETURN_IF_ERROR(check.Run());
  if (check.Bytes(0) != "ok") return damaged(check.Bytes(0));
  KJ_ASSIGN_OR_RETURN(const int64_t consistent,
                      database.QueryInteger("SELECT (SELECT count(*) FROM identity) = 1 AND "
                                            "(SELECT max(revision) FROM appends) >= (SELECT "
                                            "coalesce(max(revision), 0) FROM records)"));
  if (consistent == 0) return damaged("its identity or its history is missing");
  return Located(
      VisitRecords(database, "true", [](const Record&, int64_t) { return absl::OkStatus(); }),
      path);
}

}  // namespace

const char* NetworkFileSystemName(int64_t type) {
  switch (static_cast<uint32_t>(type)) {
    case 0x6969:
      return "NFS";
    case 0x517B:
    case 0xFE534D42:
    case 0xFF534D42:
      return "SMB";
    case 0x0BD00BD0:
      return "Lustre";
    case 0x47504653:
      return "GPFS";
    case 0x00C36400:
      return "CephFS";
    case 0x19830326:
      return "BeeGFS";
    case 0x5346414F:
      return "AFS";
    default:
      return nullptr;
  }
}

int64_t RecordChecksum(int64_t revision, const Record& record) {
  uint64_t hash = StableHash(
      record.key, (static_cast<uint64_t>(revision) << 8) | static_cast<uint8_t>(record.type));
  if (record.value) hash = StableHash(*record.value, hash);
  return static_cast<int32_t>(hash);
}

absl::Status VisitRecords(Database& database, const std::string& condition, Store::Visitor visit) {
  KJ_ASSIGN_OR_RETURN(Statement rows,
                      database.Prepare(absl::StrCat(
                          "SELECT revision, type, key, value, checksum FROM records WHERE ",
                          condition, " ORDER BY revision")));
  for (Record record;;) {
    KJ_ASSIGN_OR_RETURN(const bool found, rows.Step());
    if (!found) return absl::OkStatus();
    const int64_t revision = rows.Integer(0);
    record.type = static_cast<RecordType>(rows.Integer(1));
    const absl::string_view key = rows.Bytes(2);
    record.key.assign(key.data(), key.size());
    if (rows.IsNull(3)) {
      record.value.reset();
    } else {
      const absl::string_view bytes = rows.Bytes(3);
      (record.value ? *record.value : record.value.emplace()).assign(bytes.data(), bytes.size());
    }
    if (RecordChecksum(revision, record) != rows.Integer(4)) {
      return Error(absl::StatusCode::kDataLoss, "the store is damaged: record ", revision,
                   " fails its checksum");
    }
    KJ_RETURN_IF_ERROR(visit(record, revision));
  }
}

absl::StatusOr<Database> OpenStoreFile(const std::string& path,
                                       const std::vector<Migration>& migrations) {
  std::error_code error;
  const std::string directory = std::filesystem::absolute(path, error).parent_path();
  KJ_RETURN_IF_ERROR(CheckLocalDisk(directory));
  if (!std::filesystem::exists(path, error) && !error)
    KJ_RETURN_IF_ERROR(CreateStoreFile(path, directory, migrations));
  const absl::Status inspected = InspectStoreFile(path, FormatAfter(migrations));
  if (absl::IsDataLoss(inspected)) {
    return Error(inspected.code(), inspected.message(),
                 ". It was left untouched: restore a copy, or move it away to start afresh");
  }
  KJ_RETURN_IF_ERROR(inspected);
  KJ_ASSIGN_OR_RETURN(Database database, Database::Open(path, Database::Mode::kWrite));
  KJ_RETURN_IF_ERROR(
      database.Execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA "
                       "journal_size_limit = 16777216"));
  // Or a long append would copy a page to a temporary file for each record, in case of a rollback.
  KJ_RETURN_IF_ERROR(database.Execute("PRAGMA temp_store = MEMORY"));
  // The default of 2 MB spills during a large write.
  KJ_RETURN_IF_ERROR(database.Execute("PRAGMA cache_size = -16384"));
  KJ_RETURN_IF_ERROR(Migrate(database, migrations));
  return database;
}

}  // namespace kjudge
