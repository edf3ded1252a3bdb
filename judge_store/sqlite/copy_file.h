#pragma once

#include <memory>
#include <string>

#include "judge_store/sqlite/database.h"
#include "judge_store/store.h"

namespace kjudge {

// A file with another store's live records, under their own revisions, as of one place in its log.
// A power loss may take it back to an earlier place.
class CopyFile {
 public:
  // NOT_FOUND if there is no whole copy of the store with that name.
  static absl::StatusOr<std::unique_ptr<CopyFile>> Open(const std::string& path,
                                                        const std::string& store_name);
  // Replaces the file, which must not be open. The first commit makes it a copy.
  static absl::StatusOr<std::unique_ptr<CopyFile>> Create(const std::string& path,
                                                          const std::string& store_name);
  static void Remove(const std::string& path);

  // The records that were put count only once they are committed.
  absl::Status Put(const Record& record, int64_t revision);
  absl::Status Commit(const Cursor& place);
  void RollBack();

  absl::Status Visit(Store::Visitor visit);
  const Cursor& place() const { return place_; }

 private:
  CopyFile(Database database, Statement insert, Statement erase, const Cursor& place);
  static absl::StatusOr<std::unique_ptr<CopyFile>> Of(Database database, const Cursor& place);

  absl::Status Begin();
  void End();
  bool is_new() const { return place_ == Cursor{}; }

  Database database_;
  Statement insert_;
  Statement erase_;
  Cursor place_;
  bool writing_ = false;
  int64_t puts_ = 0;  // In this transaction.
};

}  // namespace kjudge
