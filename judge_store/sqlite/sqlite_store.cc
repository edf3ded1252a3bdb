#include "judge_store/sqlite/sqlite_store.h"

#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "judge_store/sqlite/store_file.h"

namespace kjudge {
namespace {

ino_t InodeOf(const std::string& path) {
  struct stat file = {};
  return stat(path.c_str(), &file) == 0 ? file.st_ino : 0;
}

class SqliteStore final : public Store {
 public:
  SqliteStore(std::string path, SqliteOptions options)
      : path_(std::move(path)), options_(std::move(options)) {}

  // Follows the path if an operator replaced or deleted the file.
  absl::Status Connect() {
    if (database_ != nullptr && !database_->HasMoved()) return absl::OkStatus();
    if (database_ != nullptr) {
      // The old file's log must not be replayed into the new one.
      const bool log_is_ours = InodeOf(path_ + "-wal") == log_inode_;
      // SQLite does not checkpoint a moved file as it closes, and it may only have been renamed.
      database_->Execute("PRAGMA wal_checkpoint(FULL)").IgnoreError();
      database_.reset();
      if (log_is_ours) {
        unlink((path_ + "-wal").c_str());
        unlink((path_ + "-shm").c_str());
      }
    }
    KJ_ASSIGN_OR_RETURN(Database database, OpenStoreFile(path_, options_.migrations));
    database_ = std::make_unique<Database>(std::move(database));
    log_inode_ = InodeOf(path_ + "-wal");
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> Append(uint64_t token, std::span<const RecordWrite> writes) override {
    constexpr size_t kLarge = 10'000;
    KJ_RETURN_IF_ERROR(Connect());
    if (writes.size() < kLarge) return Write(token, writes);
    // The write-ahead log would keep its room, even after a failure that filled the disk. Emptying
    // it takes no room if it was empty before that.
    const auto empty_the_log = [this] {
      database_->Execute("PRAGMA wal_checkpoint(TRUNCATE)").IgnoreError();
    };
    empty_the_log();
    absl::StatusOr<int64_t> revision = Write(token, writes);
    empty_the_log();
    return revision;
  }

  absl::StatusOr<Cursor> Snapshot(Visitor visit) override {
    return Read(
        [&](const Cursor&) { return VisitRecords(*database_, "value IS NOT NULL", visit); });
  }

  absl::StatusOr<Cursor> ReadSince(const Cursor& cursor, Visitor visit) override {
    return Read([&](const Cursor& head) -> absl::Status {
      if (head == cursor) return absl::OkStatus();
      KJ_ASSIGN_OR_RETURN(const int64_t continues,
                          database_->QueryInteger(absl::StrCat(
                              "SELECT count(*) FROM appends WHERE revision = ", cursor.revision,
                              " AND token = ", static_cast<int64_t>(cursor.token))));
      if (head.identity != cursor.identity || continues == 0) return LostPlaceError();
      return VisitRecords(*database_, absl::StrCat("revision > ", cursor.revision), visit);
    });
  }

  // One daemon owns this store, so leases are in memory. They end with it, and none outlives its
  // holder.
  absl::StatusOr<LeaseGrant> AcquireLease(const std::string& key,
                                          std::chrono::milliseconds term) override {
    const auto [at, added] = leases_.try_emplace(key);
    Lease& lease = at->second;
    if (!added && Clock::now() < lease.expires) return LeaseGrant{};
    LeaseGrant grant{.fence = ++last_fence_};
    if (!added) grant.lapsed_note = std::move(lease.note);
    lease = {grant.fence, Clock::now() + term};
    return grant;
  }
  absl::Status RenewLease(const std::string& key, uint64_t fence, std::chrono::milliseconds term,
                          const std::string& note) override {
    const auto at = leases_.find(key);
    if (at == leases_.end() || at->second.fence != fence)
      return absl::AbortedError("the lease was taken over");
    at->second = {fence, Clock::now() + term, note};
    return absl::OkStatus();
  }
  absl::Status ReleaseLease(const std::string& key, uint64_t fence) override {
    const auto at = leases_.find(key);
    if (at != leases_.end() && at->second.fence == fence) leases_.erase(at);
    return absl::OkStatus();
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct Lease {
    uint64_t fence = 0;
    Clock::time_point expires;
    std::string note;
  };

  absl::StatusOr<int64_t> Write(uint64_t token, std::span<const RecordWrite> writes) {
    int64_t revision = 0;
    KJ_RETURN_IF_ERROR(database_->Transaction("BEGIN IMMEDIATE", [&]() -> absl::Status {
      KJ_ASSIGN_OR_RETURN(revision, database_->QueryInteger(
                                        absl::StrCat("SELECT revision FROM appends WHERE token = ",
                                                     static_cast<int64_t>(token))));
      if (revision > 0) return absl::OkStatus();
      KJ_ASSIGN_OR_RETURN(revision, database_->QueryInteger("SELECT max(revision) FROM appends"));
      if (writes.empty()) return absl::OkStatus();
      KJ_RETURN_IF_ERROR(ForgetHistoryUpTo(revision - options_.history));
      KJ_RETURN_IF_ERROR(Insert(writes, revision));
      revision += std::ssize(writes);
      return database_->Execute(absl::StrCat("INSERT INTO appends VALUES (", revision, ", ",
                                             static_cast<int64_t>(token), ")"));
    }));
    return revision;
  }

  // Runs `read` on one consistent state, and returns the place at its end.
  absl::StatusOr<Cursor> Read(absl::FunctionRef<absl::Status(const Cursor&)> read) {
    KJ_RETURN_IF_ERROR(Connect());
    Cursor head;
    KJ_RETURN_IF_ERROR(database_->Transaction("BEGIN", [&]() -> absl::Status {
      KJ_ASSIGN_OR_RETURN(Statement row,
                          database_->Prepare("SELECT (SELECT id FROM identity), revision, token "
                                             "FROM appends ORDER BY revision DESC LIMIT 1"));
      KJ_RETURN_IF_ERROR(row.Run());
      head = {static_cast<uint64_t>(row.Integer(0)), row.Integer(1),
              static_cast<uint64_t>(row.Integer(2))};
      return read(head);
    }));
    return head;
  }

  absl::Status Insert(std::span<const RecordWrite> writes, int64_t revision) {
    KJ_ASSIGN_OR_RETURN(
        Statement insert,
        database_->Prepare("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?, ?)"));
    for (const auto& [record, expected_revision] : writes) {
      if (expected_revision) KJ_RETURN_IF_ERROR(Expect(record, *expected_revision));
    }
    for (const auto& [record, expected_revision] : writes) {
      ++revision;
      KJ_RETURN_IF_ERROR(insert
                             .With(revision, static_cast<int64_t>(record.type), record.key,
                                   record.value ? &*record.value : nullptr,
                                   RecordChecksum(revision, record))
                             .Run());
    }
    return absl::OkStatus();
  }

  absl::Status Expect(const Record& record, int64_t expected) {
    KJ_ASSIGN_OR_RETURN(
        Statement row,
        database_->Prepare(
            "SELECT revision FROM records WHERE type = ? AND key = ? AND value IS NOT NULL"));
    KJ_ASSIGN_OR_RETURN(const bool found,
                        row.With(static_cast<int64_t>(record.type), record.key).Step());
    const int64_t actual = found ? row.Integer(0) : 0;
    if (actual == expected) return absl::OkStatus();
    return Error(absl::StatusCode::kAborted, "the record is at revision ", actual, ", not ",
                 expected);
  }

  // A reader whose place is forgotten takes a snapshot, so it needs none of these tombstones.
  absl::Status ForgetHistoryUpTo(int64_t revision) {
    if (revision < 0) return absl::OkStatus();
    return database_->Execute(
        absl::StrCat("DELETE FROM records WHERE value IS NULL AND revision > "
                     "(SELECT min(revision) FROM appends) AND revision <= (SELECT min(revision) "
                     "FROM appends WHERE revision > ",
                     revision, "); DELETE FROM appends WHERE revision <= ", revision));
  }

  std::string path_;
  SqliteOptions options_;
  std::unique_ptr<Database> database_;
  ino_t log_inode_ = 0;
  std::map<std::string, Lease> leases_;
  uint64_t last_fence_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const std::string& path,
                                                       SqliteOptions options) {
  auto store = std::make_unique<SqliteStore>(path, std::move(options));
  KJ_RETURN_IF_ERROR(store->Connect());
  return store;
}

}  // namespace kjudge
