#include "judge_store/sqlite/database.h"

#include <sqlite3.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "absl/strings/str_replace.h"

namespace kjudge {
namespace {

absl::Status SqliteError(sqlite3* connection, const char* path) {
  // SQLite 3.40 does not record the errno of a failed commit, so callers clear errno beforehand.
  const int last_errno = errno != 0 ? errno : sqlite3_system_errno(connection);
  const std::string store = absl::StrCat("the store ", path == nullptr ? "" : path);
  const int code = sqlite3_errcode(connection);
  const int cause = code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? last_errno : 0;
  const std::string detail = absl::StrCat(
      sqlite3_errmsg(connection), cause != 0 ? ": " + std::generic_category().message(cause) : "");
  if (code == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT || cause == EFBIG) {
    return Error(absl::StatusCode::kResourceExhausted, store, " cannot grow: its disk is full (",
                 detail, ")");
  }
  // Every statement is fixed, so a plain error means that a table is not as it was written.
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR) {
    return Error(absl::StatusCode::kDataLoss, store, " is damaged: ", detail);
  }
  return Error(absl::StatusCode::kInternal, store, " cannot be used: ", detail);
}

absl::Status SqliteError(sqlite3* connection) {
  return SqliteError(connection, sqlite3_db_filename(connection, "main"));
}

}  // namespace

Statement::Statement(sqlite3_stmt* statement) : statement_(statement, sqlite3_finalize) {}

void Statement::Reset() { sqlite3_reset(statement_.get()); }

void Statement::Bind(int index, int64_t value) {
  sqlite3_bind_int64(statement_.get(), index, value);
}

void Statement::Bind(int index, const std::string* blob_or_null) {
  if (blob_or_null == nullptr) {
    sqlite3_bind_null(statement_.get(), index);
  } else {
    sqlite3_bind_blob64(statement_.get(), index, blob_or_null->data(), blob_or_null->size(),
                        SQLITE_STATIC);
  }
}

absl::StatusOr<bool> Statement::Step() {
  errno = 0;
  const int code = sqlite3_step(statement_.get());
  if (code == SQLITE_ROW || code == SQLITE_DONE) return code == SQLITE_ROW;
  return SqliteError(sqlite3_db_handle(statement_.get()));
}

bool Statement::IsNull(int column) const {
  return sqlite3_column_type(statement_.get(), column) == SQLITE_NULL;
}

int64_t Statement::Integer(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

absl::string_view Statement::Bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  return data == nullptr ? ""
                         : absl::string_view(data, sqlite3_column_bytes(statement_.get(), column));
}

Database::Database(sqlite3* connection) : connection_(connection, sqlite3_close_v2) {}

absl::StatusOr<Database> Database::Open(const std::string& path, Mode mode) {
  std::error_code ignored;
  std::string uri =
      "file://" + absl::StrReplaceAll(std::filesystem::absolute(path, ignored).string(),
                                      {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}});
  int flags = SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
  flags |= mode == Mode::kInspect ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE;
  if (mode == Mode::kCreate) flags |= SQLITE_OPEN_CREATE;
  // Even a read-only connection would create a write-ahead log. One that is there must be read.
  if (mode == Mode::kInspect && !std::filesystem::exists(path + "-wal", ignored))
    uri += "?immutable=1";
  sqlite3* connection = nullptr;
  const int code = sqlite3_open_v2(uri.c_str(), &connection, flags, nullptr);
  Database database(connection);
  if (code != SQLITE_OK) return SqliteError(connection, path.c_str());
  sqlite3_busy_timeout(connection, 5000);
  return database;
}

absl::Status Database::Execute(const std::string& sql) {
  errno = 0;
  const int code = sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr);
  return code == SQLITE_OK ? absl::OkStatus() : SqliteError(connection_.get());
}

absl::StatusOr<Statement> Database::Prepare(const std::string& sql) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &statement, nullptr) != SQLITE_OK) {
    return SqliteError(connection_.get());
  }
  return Statement(statement);
}

absl::StatusOr<int64_t> Database::QueryInteger(const std::string& sql) {
  KJ_ASSIGN_OR_RETURN(Statement statement, Prepare(sql));
  KJ_ASSIGN_OR_RETURN(const bool found, statement.Step());
  return found ? statement.Integer(0) : 0;
}

absl::Status Database::Transaction(const char* begin, absl::FunctionRef<absl::Status()> work) {
  KJ_RETURN_IF_ERROR(Execute(begin));
  absl::Status status = work();
  // A statement left on a row would keep its snapshot, and stop the log from being checkpointed.
  for (sqlite3_stmt* open = nullptr;
       (open = sqlite3_next_stmt(connection_.get(), open)) != nullptr;) {
    sqlite3_reset(open);
  }
  if (status.ok()) status = Execute("COMMIT");
  if (sqlite3_get_autocommit(connection_.get()) == 0) Execute("ROLLBACK").IgnoreError();
  return status;
}

bool Database::HasMoved() const {
  int moved = 0;
  sqlite3_file_control(connection_.get(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  return moved != 0;
}

}  // namespace kjudge
