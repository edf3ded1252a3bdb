#include "judge_store/sqlite/copy_file.h"

#include <unistd.h>

#include "judge_store/sqlite/store_file.h"
#include "kernels/base/hash.h"

namespace kjudge {
namespace {

// With an exclusive lock the write-ahead log needs no shared memory, so any file system will do.
constexpr const char* kCopySettings =
    "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = NORMAL; "
    "PRAGMA journal_size_limit = 16777216";

// Not before a new copy's index is made, which would then be sorted in memory.
constexpr const char* kFollowingSettings = "PRAGMA journal_mode = WAL; PRAGMA temp_store = MEMORY";

// A long transaction writes all over the index, and would write a page a record with a small cache.
constexpr int64_t kPutsForLargeCache = 10'000;
constexpr const char* kLargeCache = "PRAGMA cache_size = -131072";
constexpr const char* kSmallCache = "PRAGMA cache_size = -2000; PRAGMA shrink_memory";

constexpr const char* kCopyTables = R"sql(
  CREATE TABLE place (store BLOB NOT NULL, identity INTEGER, revision INTEGER, token INTEGER);
  CREATE TABLE records (
    revision INTEGER PRIMARY KEY,
    type INTEGER NOT NULL,
    key BLOB NOT NULL,
    value BLOB NOT NULL,
    checksum INTEGER NOT NULL,
    key_hash INTEGER NOT NULL);
)sql";

}  // namespace

CopyFile::CopyFile(Database database, Statement insert, Statement erase, const Cursor& place)
    : database_(std::move(database)),
      insert_(std::move(insert)),
      erase_(std::move(erase)),
      place_(place) {}

absl::StatusOr<std::unique_ptr<CopyFile>> CopyFile::Of(Database database, const Cursor& place) {
  KJ_ASSIGN_OR_RETURN(Statement insert,
                      database.Prepare("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)"));
  KJ_ASSIGN_OR_RETURN(
      Statement erase,
      database.Prepare("DELETE FROM records WHERE key_hash = ? AND type = ? AND key = ?"));
  return std::unique_ptr<CopyFile>(
      new CopyFile(std::move(database), std::move(insert), std::move(erase), place));
}

absl::StatusOr<std::unique_ptr<CopyFile>> CopyFile::Open(const std::string& path,
                                                         const std::string& store_name) {
  if (access(path.c_str(), F_OK) != 0) return absl::NotFoundError("there is no copy");
  KJ_ASSIGN_OR_RETURN(Database database, Database::Open(path, Database::Mode::kWrite));
  KJ_RETURN_IF_ERROR(database.Execute(kCopySettings));
  KJ_RETURN_IF_ERROR(database.Execute(kFollowingSettings));
  KJ_ASSIGN_OR_RETURN(Statement row, database.Prepare("SELECT identity, revision, token FROM place "
                                                      "WHERE store = ? AND identity IS NOT NULL"));
  KJ_ASSIGN_OR_RETURN(const bool found, row.With(store_name).Step());
  if (!found) return absl::NotFoundError("the copy is unfinished, or of another store");
  return Of(std::move(database), {static_cast<uint64_t>(row.Integer(0)), row.Integer(1),
                                  static_cast<uint64_t>(row.Integer(2))});
}

absl::StatusOr<std::unique_ptr<CopyFile>> CopyFile::Create(const std::string& path,
                                                           const std::string& store_name) {
  Remove(path);
  KJ_ASSIGN_OR_RETURN(Database database, Database::Open(path, Database::Mode::kCreate));
  KJ_RETURN_IF_ERROR(database.Execute(kCopySettings));
  KJ_RETURN_IF_ERROR(database.Transaction("BEGIN", [&]() -> absl::Status {
    KJ_RETURN_IF_ERROR(database.Execute(kCopyTables));
    KJ_ASSIGN_OR_RETURN(Statement name, database.Prepare("INSERT INTO place (store) VALUES (?)"));
    return name.With(store_name).Run();
  }));
  return Of(std::move(database), {});
}

void CopyFile::Remove(const std::string& path) {
  for (const char* suffix : {"", "-wal", "-journal"}) unlink((path + suffix).c_str());
}

absl::Status CopyFile::Begin() {
  return std::exchange(writing_, true) ? absl::OkStatus() : database_.Execute("BEGIN IMMEDIATE");
}

void CopyFile::End() {
  writing_ = false;
  if (std::exchange(puts_, 0) >= kPutsForLargeCache) database_.Execute(kSmallCache).IgnoreError();
}

absl::Status CopyFile::Put(const Record& record, int64_t revision) {
  KJ_RETURN_IF_ERROR(Begin());
  const auto type = static_cast<int64_t>(record.type);
  const auto key_hash = static_cast<int64_t>(StableHash(record.key));
  if (!is_new()) {  // A snapshot has each key once.
    if (++puts_ == kPutsForLargeCache) KJ_RETURN_IF_ERROR(database_.Execute(kLargeCache));
    KJ_RETURN_IF_ERROR(erase_.With(key_hash, type, record.key).Run());
  }
  if (!record.value) return absl::OkStatus();
  return insert_
      .With(revision, type, record.key, *record.value, RecordChecksum(revision, record), key_hash)
      .Run();
}

absl::Status CopyFile::Commit(const Cursor& place) {
  if (!writing_ && place == place_) return absl::OkStatus();
  KJ_RETURN_IF_ERROR(Begin());
  // The index and the write-ahead log come after the snapshot, which is then written only once.
  KJ_RETURN_IF_ERROR(database_.Execute(
      absl::StrCat(is_new() ? "CREATE INDEX by_key ON records (key_hash); " : "",
                   "UPDATE place SET identity = ", static_cast<int64_t>(place.identity),
                   ", revision = ", place.revision, ", token = ", static_cast<int64_t>(place.token),
                   "; COMMIT; ", is_new() ? kFollowingSettings : "")));
  End();
  place_ = place;
  return absl::OkStatus();
}

void CopyFile::RollBack() {
  if (!writing_) return;
  database_.Execute("ROLLBACK").IgnoreError();  // SQLite may have done so already.
  End();
  // The journal may need the room that the write-ahead log took.
  database_.Execute("PRAGMA wal_checkpoint(TRUNCATE)").IgnoreError();
}

absl::Status CopyFile::Visit(Store::Visitor visit) {
  return VisitRecords(database_, "true", visit);
}

}  // namespace kjudge
