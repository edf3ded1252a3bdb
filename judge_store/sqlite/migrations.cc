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

}  // namespace

std::vector<Migration> StoreMigrations() {
  std::vector<Migration> migrations = {CreateLog};
  // New record types change no table. Their version makes an older daemon refuse the store as
  // newer, not as damaged.
  migrations.resize(kStoreFormat - kOldestStoreFormat + 1,
                    [](Database&) { return absl::OkStatus(); });
  return migrations;
}

absl::Status Migrate(Database& database, const std::vector<Migration>& migrations) {
  KJ_ASSIGN_OR_RETURN(const int64_t found, database.QueryInteger("PRAGMA user_version"));
  const int64_t newest = FormatAfter(migrations);
  if (found == newest) return absl::OkStatus();
  return database.Transaction("BEGIN IMMEDIATE", [&]() -> absl::Status {
    for (int64_t version = found == 0 ? kOldestStoreFormat : found + 1; version <= newest;
         ++version) {
      KJ_RETURN_IF_ERROR(Located(migrations.at(version - kOldestStoreFormat)(database),
                                 "migrating to format version ", version));
    }
    return database.Execute(absl::StrCat("PRAGMA application_id = ", kApplicationId,
                                         "; PRAGMA user_version = ", newest));
  });
}

}  // namespace kjudge
