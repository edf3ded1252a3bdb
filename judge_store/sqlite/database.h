#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "kernels/base/status.h"

struct sqlite3;
struct sqlite3_stmt;

namespace kjudge {

class Statement {
 public:
  // Starts the statement afresh with these parameters. Blobs are not copied, and must outlive the
  // steps that follow.
  template <typename... Values>
  Statement& With(const Values&... values) {
    Reset();
    int index = 0;
    (Bind(++index, values), ...);
    return *this;
  }

  // Whether there is another row.
  absl::StatusOr<bool> Step();
  // For a statement whose rows, if any, do not matter.
  absl::Status Run() { return Step().status(); }

  bool IsNull(int column) const;
  int64_t Integer(int column) const;
  absl::string_view Bytes(int column) const;

 private:
  friend class Database;

  explicit Statement(sqlite3_stmt* statement);

  void Reset();
  void Bind(int index, int64_t value);
  void Bind(int index, const std::string& blob) { Bind(index, &blob); }
  void Bind(int index, const std::string* blob_or_null);

  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
};

// One SQLite connection. Its errors name the file, with DATA_LOSS for damage and
// RESOURCE_EXHAUSTED for a full disk.
class Database {
 public:
  enum class Mode : uint8_t {
    kInspect,  // Changes nothing, and leaves no file behind.
    kWrite,
    kCreate,
  };

  static absl::StatusOr<Database> Open(const std::string& path, Mode mode);

  absl::Status Execute(const std::string& sql);
  absl::StatusOr<Statement> Prepare(const std::string& sql);
  // The first column of the first row.
  absl::StatusOr<int64_t> QueryInteger(const std::string& sql);

  // Commits if `work` succeeds, and otherwise rolls back.
  absl::Status Transaction(const char* begin, absl::FunctionRef<absl::Status()> work);

  // Whether the path no longer names the file that is open.
  bool HasMoved() const;

 private:
  explicit Database(sqlite3* connection);

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace kjudge
