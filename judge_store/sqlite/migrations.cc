#include "judge_store/sqlite/migrations.h"

namespace kjudge {
namespace {

absl::Status CreateLog(Database& database) {
  return database.Execute(R"sql(
    CREATE TABLE identity (id INTEGER NOT NULL);
    INSERT INTO identity VALUES (random());
    CREATE TABLE records (
      revision INTEGER PRIMARY KEY,
      type INTEGER NOT NULL,
      key BLOB NOT NULL,
      value BLOB,
      checksum INTEGER NOT NULL,
      UNIQUE (type, key));
    CREATE TABLE appends (revision INTEGER PRIMARY KEY, token INTEGER NOT NULL UNIQUE);
    INSERT INTO appends VALUES (0, random());
  )sql");
}

// No table changes. The version makes an older daemon refuse the store as newer, not as damaged.
absl::Status AllowNewRecords(Database& /*database*/) { return absl::OkStatus(); }

}  // namespace

std::vector<Migration> StoreMigrations() {
  return {CreateLog,
          AllowNewRecords,   // Declarations, lost leases and jobs.
          AllowNewRecords,   // Measurements of found kernels.
          AllowNewRecords};  // Verdicts, incumbents and acquittals.
}

absl::Status Migrate(Database& database, const std::vector<Migration>& migrations) {
  KJ_ASSIGN_OR_RETURN(const int64_t found, database.QueryInteger("PRAGMA user_version"));
  if (found == std::ssize(migrations)) return absl::OkStatus();
  return database.Transaction("BEGIN IMMEDIATE", [&]() -> absl::Status {
    for (int64_t version = found; version < std::ssize(migrations); ++version) {
      KJ_RETURN_IF_ERROR(
          Located(migrations[version](database), "migrating to format version ", version + 1));
    }
    return database.Execute(absl::StrCat("PRAGMA application_id = ", kApplicationId,
                                         "; PRAGMA user_version = ", migrations.size()));
  });
}

}  // namespace kjudge
