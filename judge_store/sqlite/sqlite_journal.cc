#include "judge_store/sqlite/sqlite_journal.h"

#include <filesystem>

#include "judge_store/bytes.h"
#include "judge_store/sqlite/database.h"
#include "kernels/base/hash.h"

namespace kjudge {

// NOLINTBEGIN(misc-use-anonymous-namespace): argument-dependent lookup would not find them there.
// These lists are the journal's format.

static void Fields(auto& io, Record& record) { io(record.type, record.key, record.value); }

static void Fields(auto& io, JournalEntry& entry) {
  io(entry.journal, entry.store_name, entry.store_identity, entry.token, entry.in_doubt,
     entry.records);
}

// NOLINTEND(misc-use-anonymous-namespace)

namespace {

// Each call opens the file anew, and there is no write-ahead log. So it is one file, which may be
// on any file system.
class SqliteJournal final : public Journal {
 public:
  explicit SqliteJournal(std::string path) : path_(std::move(path)) {}

  absl::StatusOr<std::vector<JournalEntry>> Read() override {
    std::vector<JournalEntry> entries;
    if (std::error_code error; !std::filesystem::exists(path_, error) && !error) return entries;
    const absl::Status status = ReadInto(entries);
    if (status.ok()) return entries;
    return Error(status.code(), "cannot read the journal: ", status.message(),
                 ". Move it away to start without its records");
  }

  absl::Status Add(std::span<const JournalEntry* const> entries) override {
    return Write(
        "INSERT OR IGNORE INTO entries (token, entry, checksum) VALUES (?, ?, ?)",
        [entries](Statement& insert) -> absl::Status {
          for (const JournalEntry* entry : entries) {
            ByteWriter writer;
            writer(*entry);
            const std::string bytes = writer.Take();
            KJ_RETURN_IF_ERROR(
                insert.With(static_cast<int64_t>(entry->token), bytes, ChecksumOf(bytes)).Run());
          }
          return absl::OkStatus();
        });
  }

  absl::Status Remove(std::span<const uint64_t> tokens) override {
    return Write("DELETE FROM entries WHERE token = ?", [tokens](Statement& erase) -> absl::Status {
      for (const uint64_t token : tokens)
        KJ_RETURN_IF_ERROR(erase.With(static_cast<int64_t>(token)).Run());
      return absl::OkStatus();
    });
  }

 private:
  static int64_t ChecksumOf(absl::string_view bytes) {
    return static_cast<int64_t>(StableHash(bytes));
  }

  absl::Status ReadInto(std::vector<JournalEntry>& entries) const {
    // For writing, so that a transaction which was cut short is rolled back.
    KJ_ASSIGN_OR_RETURN(Database database, Database::Open(path_, Database::Mode::kWrite));
    KJ_ASSIGN_OR_RETURN(const int64_t format, database.QueryInteger("PRAGMA user_version"));
    if (format == 0) return absl::OkStatus();  // Its first write failed.
    KJ_RETURN_IF_ERROR(CheckFormat(path_, format, kStoreFormat));
    KJ_ASSIGN_OR_RETURN(Statement rows,
                        database.Prepare("SELECT entry, checksum FROM entries ORDER BY place"));
    for (;;) {
      KJ_ASSIGN_OR_RETURN(const bool found, rows.Step());
      if (!found) return absl::OkStatus();
      if (ChecksumOf(rows.Bytes(0)) != rows.Integer(1)) {
        return Error(absl::StatusCode::kDataLoss, path_, " is damaged: entry ", entries.size() + 1,
                     " fails its checksum");
      }
      ByteReader reader(rows.Bytes(0));
      reader(entries.emplace_back());
    }
  }

  absl::Status Write(const char* sql, absl::FunctionRef<absl::Status(Statement&)> run) const {
    KJ_ASSIGN_OR_RETURN(Database database, Database::Open(path_, Database::Mode::kCreate));
    // EXTRA also syncs the directory, in which removing the rollback file is the commit.
    KJ_RETURN_IF_ERROR(database.Execute("PRAGMA synchronous = EXTRA"));
    return database.Transaction("BEGIN IMMEDIATE", [&]() -> absl::Status {
      KJ_RETURN_IF_ERROR(database.Execute(absl::StrCat(
          "CREATE TABLE IF NOT EXISTS entries (place INTEGER PRIMARY KEY, "
          "token INTEGER NOT NULL UNIQUE, entry BLOB NOT NULL, checksum INTEGER NOT NULL); "
          "PRAGMA user_version = ",
          kStoreFormat)));
      KJ_ASSIGN_OR_RETURN(Statement statement, database.Prepare(sql));
      return run(statement);
    });
  }

  std::string path_;
};

}  // namespace

std::unique_ptr<Journal> MakeSqliteJournal(std::string path) {
  return std::make_unique<SqliteJournal>(std::move(path));
}

}  // namespace kjudge
