#include "judge_store/postgres/postgres_store.h"

#include <poll.h>

#include <algorithm>
#include <array>

#include "judge_store/outage.h"
#include "judge_store/postgres/link.h"
#include "judge_store/postgres/url.h"
#include "kernels/base/hash.h"

namespace kjudge {
namespace {

// A parameter that is an array, in PostgreSQL's binary form.
class ArrayParameter {
 public:
  enum ElementType : uint8_t { kBytea = 17, kBigint = 20, kSmallint = 21 };

  ArrayParameter(ElementType type, size_t count) {
    // One dimension, nulls allowed, the type, the length, and the first index.
    for (const uint64_t word : std::array<uint64_t, 5>{1, 1, type, count, 1}) Put(word, 4);
  }

  void AddNull() { Put(~0ULL, 4); }
  void Add(const std::string& value) {
    Put(value.size(), 4);
    bytes_ += value;
  }
  void Add(uint64_t value, int width) {
    Put(width, 4);
    Put(value, width);
  }
  std::string Take() { return std::move(bytes_); }

 private:
  void Put(uint64_t value, int width) {
    for (int byte = width - 1; byte >= 0; --byte)
      bytes_.push_back(static_cast<char>(value >> (8 * byte)));
  }

  std::string bytes_;
};

std::array<std::string, 4> ColumnsOf(std::span<const RecordWrite> writes) {
  ArrayParameter types(ArrayParameter::kSmallint, writes.size());
  ArrayParameter keys(ArrayParameter::kBytea, writes.size());
  ArrayParameter values(ArrayParameter::kBytea, writes.size());
  ArrayParameter expected(ArrayParameter::kBigint, writes.size());
  for (const RecordWrite& write : writes) {
    types.Add(static_cast<uint64_t>(write.record.type), 2);
    keys.Add(write.record.key);
    write.record.value ? values.Add(*write.record.value) : values.AddNull();
    write.expected_revision ? expected.Add(*write.expected_revision, 8) : expected.AddNull();
  }
  return {types.Take(), keys.Take(), values.Take(), expected.Take()};
}

std::string Bigint(uint64_t value) {
  return absl::StrCat("'", static_cast<int64_t>(value), "'::bigint");
}

std::string Interval(std::chrono::milliseconds term) {
  return absl::StrCat("interval '1 millisecond' * ", term.count());
}

absl::StatusOr<std::unique_ptr<Session>> OpenSession(const std::string& url,
                                                     const std::vector<SchemaStep>& schema,
                                                     const std::stop_token& stop = {}) {
  KJ_ASSIGN_OR_RETURN(std::unique_ptr<Session> session, Session::Open(url, stop));
  KJ_RETURN_IF_ERROR(MigrateSchema(*session, schema));
  // A restarted primary shows commits that its synchronous standby may lack. A write waits until
  // the standby has them, so that no job is given a pick which a failover would take back.
  KJ_RETURN_IF_ERROR(session
                         ->Begin(Session::Access::kWrite, R"sql(
    UPDATE kjudge_head SET format = format;
    DELETE FROM kjudge_leases WHERE expires < now() - interval '1 day';
    COMMIT)sql")
                         .status());
  KJ_RETURN_IF_ERROR(session->Listen());
  return session;
}

// Visits rows of (revision, type, key, value).
absl::Status VisitRows(const Rows& rows, Store::Visitor visit) {
  Record record;
  for (int row = 0; row < rows.size(); ++row) {
    record.type = static_cast<RecordType>(rows.Integer(row, 1));
    record.key = std::string(rows.Bytes(row, 2));
    record.value =
        rows.IsNull(row, 3) ? std::nullopt : std::optional<std::string>(rows.Bytes(row, 3));
    KJ_RETURN_IF_ERROR(visit(record, rows.Integer(row, 0)));
  }
  return absl::OkStatus();
}

class PostgresStore final : public Store {
 public:
  PostgresStore(const std::string& url, PostgresOptions options,
                absl::StatusOr<std::unique_ptr<Session>> first)
      : format_(options.schema.back().format),
        history_(options.history),
        link_([url, schema = std::move(options.schema)](
                  const std::stop_token& stop) { return OpenSession(url, schema, stop); },
              std::move(first)) {}

  absl::StatusOr<int64_t> Append(uint64_t token, std::span<const RecordWrite> writes) override {
    if (int64_t revision = 0; writes.size() > kRecordsPerStatement) {
      KJ_RETURN_IF_ERROR(link_.Use(
          [&](Session& session) { return AppendInParts(session, token, writes, revision); }));
      return revision;
    }
    KJ_ASSIGN_OR_RETURN(const Rows rows, Call(AppendStatement(token, history_), ColumnsOf(writes),
                                              TimeoutFor(writes.size())));
    return rows.Integer(0, 0);
  }

  absl::StatusOr<Cursor> Snapshot(Visitor visit) override { return Read(nullptr, visit); }

  absl::StatusOr<Cursor> ReadSince(const Cursor& cursor, Visitor visit) override {
    return Read(&cursor, visit);
  }

  void AwaitNews(int wake, std::chrono::milliseconds timeout) override {
    constexpr std::chrono::milliseconds kWhileAway{50};
    Session* session = link_.session();
    if (session == nullptr) {
      Store::AwaitNews(wake, std::min(timeout, kWhileAway));
    } else if (!session->TakeNews()) {
      std::array<pollfd, 2> wanted = {{{wake, POLLIN}, {session->socket(), POLLIN}}};
      poll(wanted.data(), wanted.size(), static_cast<int>(timeout.count()));
      session->TakeNews();
    }
  }

  absl::StatusOr<LeaseGrant> AcquireLease(const std::string& key,
                                          std::chrono::milliseconds term) override {
    KJ_ASSIGN_OR_RETURN(const Rows rows,
                        Call(absl::StrCat("SELECT * FROM kjudge_acquire($1, ", Bigint(RandomId()),
                                          ", ", Interval(term), ")"),
                             std::array{key}));
    LeaseGrant grant{.fence = static_cast<uint64_t>(rows.Integer(0, 0))};
    if (!rows.IsNull(0, 1)) grant.lapsed_note = std::string(rows.Bytes(0, 1));
    return grant;
  }

  absl::Status RenewLease(const std::string& key, uint64_t fence, std::chrono::milliseconds term,
                          const std::string& note) override {
    return Call(absl::StrCat("SELECT kjudge_renew($1, ", Bigint(fence), ", ", Interval(term),
                             ", $2)"),
                std::array{key, note})
        .status();
  }

  absl::Status ReleaseLease(const std::string& key, uint64_t fence) override {
    return Call(absl::StrCat("SELECT kjudge_release($1, ", Bigint(fence), ")"), std::array{key})
        .status();
  }

 private:
  static constexpr int kRowsPerFetch = 5000;
  // A parameter may have at most a gigabyte, and the server holds it several times over.
  static constexpr size_t kRecordsPerStatement = 20'000;

  static Session::Timeout TimeoutFor(size_t records) {
    return Session::kTimeout + Session::Timeout(records / 2);
  }

  std::string AppendStatement(uint64_t token, int64_t history) const {
    return absl::StrCat("SELECT kjudge_append(", format_, ", ", Bigint(token), ", ", history,
                        ", $1, $2, $3, $4)");
  }

  // One transaction, in which only the last statement has the caller's token.
  absl::Status AppendInParts(Session& session, uint64_t token, std::span<const RecordWrite> writes,
                             int64_t& revision) const {
    KJ_ASSIGN_OR_RETURN(const std::vector<Rows> earlier,
                        session.Begin(Session::Access::kWrite,
                                      "UPDATE kjudge_head SET format = format; "
                                      "SELECT revision FROM kjudge_appends WHERE token = " +
                                          Bigint(token)));
    const bool repeated = earlier[0].size() > 0;
    if (repeated) revision = earlier[0].Integer(0, 0);
    for (size_t done = 0; !repeated && done < writes.size(); done += kRecordsPerStatement) {
      const auto part = writes.subspan(done, std::min(kRecordsPerStatement, writes.size() - done));
      const bool last = done + part.size() == writes.size();
      // The history grows with the parts, so that readers keep their places.
      KJ_ASSIGN_OR_RETURN(const Rows rows,
                          session.Call(AppendStatement(last ? token : RandomId(),
                                                       history_ + static_cast<int64_t>(done)),
                                       ColumnsOf(part), TimeoutFor(part.size())));
      revision = rows.Integer(0, 0);
    }
    return session.Run("COMMIT", TimeoutFor(kRecordsPerStatement)).status();
  }

  absl::StatusOr<Rows> Call(const std::string& sql, std::span<const std::string> parameters,
                            Session::Timeout timeout = Session::kTimeout) {
    absl::StatusOr<Rows> rows;
    KJ_RETURN_IF_ERROR(link_.Use([&](Session& session) {
      rows = session.Transact(sql, parameters, timeout);
      return rows.status();
    }));
    return rows;
  }

  // From `since`, or without it every live record.
  absl::StatusOr<Cursor> Read(const Cursor* since, Visitor visit) {
    const Cursor from = since == nullptr ? Cursor{} : *since;
    const std::string fetch = absl::StrCat("FETCH ", kRowsPerFetch, " FROM log");
    const std::string first = absl::StrCat(
        "SELECT format, identity, revision, token, (SELECT token FROM kjudge_appends WHERE "
        "revision = ",
        from.revision,
        ") FROM kjudge_head, (SELECT * FROM kjudge_appends ORDER BY revision DESC LIMIT 1) latest; "
        "DECLARE log BINARY NO SCROLL CURSOR FOR SELECT revision, type, key, value FROM "
        "kjudge_records "
        "WHERE ",
        since == nullptr ? "value IS NOT NULL" : absl::StrCat("revision > ", from.revision),
        " ORDER BY revision; ", fetch);
    Cursor head;
    absl::Status outcome;  // What is wrong with the store or the visitor, and not with the link.
    bool visited = false;
    KJ_RETURN_IF_ERROR(link_.Use([&](Session& session) -> absl::Status {
      if (visited) {  // Reading again would show the visitor records twice.
        outcome = StoreOutageError("a read of it was cut short");
        return absl::OkStatus();
      }
      KJ_ASSIGN_OR_RETURN(std::vector<Rows> results,
                          session.Begin(Session::Access::kSnapshot, first));
      const Rows& state = results[0];
      if (state.size() != 1) return absl::DataLossError("its identity or its history is missing");
      KJ_RETURN_IF_ERROR(CheckFormat("the database", state.Integer(0, 0), format_));
      head = {static_cast<uint64_t>(state.Integer(0, 1)), state.Integer(0, 2),
              static_cast<uint64_t>(state.Integer(0, 3))};
      const bool continues = head.identity == from.identity && !state.IsNull(0, 4) &&
                             static_cast<uint64_t>(state.Integer(0, 4)) == from.token;
      outcome = since == nullptr || continues ? absl::OkStatus() : LostPlaceError();
      while (outcome.ok()) {
        visited |= results.back().size() > 0;
        outcome = VisitRows(results.back(), visit);
        if (results.back().size() < kRowsPerFetch) break;
        KJ_ASSIGN_OR_RETURN(results, session.Run(fetch));
      }
      return session.Run("COMMIT").status();
    }));
    KJ_RETURN_IF_ERROR(outcome);
    return head;
  }

  int format_;
  int64_t history_;
  Link link_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> OpenPostgresStore(const std::string& url,
                                                         PostgresOptions options) {
  KJ_ASSIGN_OR_RETURN(const std::string name, DescribePostgresUrl(url));
  absl::StatusOr<std::unique_ptr<Session>> first = OpenSession(url, options.schema);
  if (!absl::IsUnavailable(first.status()))
    KJ_RETURN_IF_ERROR(Located(first.status(), "cannot use the store ", name));
  return std::make_unique<PostgresStore>(url, std::move(options), std::move(first));
}

}  // namespace kjudge
