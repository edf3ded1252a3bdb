#pragma once

#include <string>
#include <vector>

#include "judge_store/sqlite/migrations.h"
#include "judge_store/store.h"

namespace kjudge {

// Opens the store at `path` for writing, at the newest format, creating it if there is none.
// A file that is damaged, foreign or of an unknown format is refused before anything is written.
absl::StatusOr<Database> OpenStoreFile(const std::string& path,
                                       const std::vector<Migration>& migrations);

// SQLite notices broken pages, but not changed bytes inside a row.
int64_t RecordChecksum(int64_t revision, const Record& record);

// Visits the rows of `records` that `condition` selects, in revision order, checking each.
absl::Status VisitRecords(Database& database, const std::string& condition, Store::Visitor visit);

// The name of the network file system with this statfs type, or null.
const char* NetworkFileSystemName(int64_t type);

}  // namespace kjudge
