#include "judge_store/postgres/session.h"

#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "judge_store/postgres/url.h"

namespace kjudge {
namespace {

// Whatever the server's defaults: the log's lock needs read committed, and an acknowledged write
// must be on disk. The lock's timeout ends a statement that this side would give up on.
constexpr const char* kBeginWriting = "BEGIN ISOLATION LEVEL READ COMMITTED";
constexpr const char* kBeginSnapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
constexpr const char* kTransactionSettings = R"sql(
  SELECT set_config('lock_timeout', '4s', true),
    set_config('statement_timeout', '0', true),
    set_config('idle_in_transaction_session_timeout', '60s', true),
    set_config('client_min_messages', 'warning', true),
    set_config('jit', 'off', true),
    set_config('synchronous_commit', CASE current_setting('synchronous_commit')
      WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true))sql";

// libpq gives a line for each host, and indents its advice.
std::vector<absl::string_view> Complaints(absl::string_view message) {
  std::vector<absl::string_view> lines = absl::StrSplit(message, '\n', absl::SkipEmpty());
  std::erase_if(lines, [](absl::string_view line) {
    return line[0] == '\t' || absl::StartsWith(line, "DETAIL:") || absl::StartsWith(line, "HINT:");
  });
  return lines;
}

std::string OneLine(absl::string_view message) { return absl::StrJoin(Complaints(message), "; "); }

absl::string_view FieldOf(const PGresult* result, int field) {
  return absl::NullSafeStringView(PQresultErrorField(result, field));
}

absl::Status ErrorOf(const PGresult* result) {
  const absl::string_view state = FieldOf(result, PG_DIAG_SQLSTATE);
  if (state.empty()) return absl::UnavailableError(OneLine(PQresultErrorMessage(result)));
  const absl::string_view message = FieldOf(result, PG_DIAG_MESSAGE_PRIMARY);
  if (state == "KJ001") return absl::AbortedError(message);
  if (state == "53100")
    return Error(absl::StatusCode::kResourceExhausted, "the database's disk is full: ", message);
  if (absl::StrContains(message, "statement pooling")) {
    return Error(absl::StatusCode::kFailedPrecondition, message,
                 "; set the pooler's pool_mode to transaction or session");
  }
  // Connection, read-only server, rollback, resources, lock timeout, shutdown and I/O.
  constexpr std::array kPassing = {"08", "25", "40", "53", "55", "57", "58"};
  return std::ranges::count(kPassing, state.substr(0, 2)) > 0
             ? absl::UnavailableError(message)
             : absl::FailedPreconditionError(message);
}

// The URL overrides what comes before it, and the host overrides the URL.
constexpr auto kKeywords = std::to_array<const char*>(
    {"connect_timeout", "target_session_attrs", "keepalives_idle", "keepalives_interval",
     "tcp_user_timeout", "fallback_application_name", "dbname", "host", "hostaddr", "port",
     nullptr});
using ConnectionValues = std::array<const char*, kKeywords.size()>;

ConnectionValues ValuesFor(const std::string& url, const PostgresHost& host) {
  return {"3",
          "read-write",
          "10",
          "2",
          "20000",
          "kjudged",
          url.c_str(),
          host.name.c_str(),
          host.address.c_str(),
          host.port.c_str(),
          nullptr};
}

}  // namespace

bool DescribesAnOutage(absl::string_view message) {
  // libpq gives no code for a failed connection. Its own words are not translated here, since the
  // process sets no locale.
  constexpr std::array kAway = {
      "Connection refused", "failed: No such file", "timeout expired", "timed out",
      "No route to host", "is unreachable", "reset by peer", "Broken pipe",
      "server closed the connection", "EOF detected", "error response during SSL",
      "Temporary failure", "session is read-only", "hot standby", "the database system is",
      "terminating connection", "too many", "remaining connection slots",
      // PgBouncer's.
      "server login has been failing", "cannot connect to server", "client_login_timeout",
      "query_wait_timeout", "no more connections allowed"};
  bool any_away = false;
  for (const absl::string_view line : Complaints(message)) {
    const bool away = std::ranges::any_of(
        kAway, [line](const char* words) { return absl::StrContains(line, words); });
    // A failed host may have lost its name, which says nothing while another is only away.
    if (!away && !absl::StartsWith(line, "could not translate host name")) return false;
    any_away |= away;
  }
  return any_away;
}

Rows::Rows(pg_result* result) : result_(result, PQclear) {}

int Rows::size() const { return PQntuples(result_.get()); }

bool Rows::IsNull(int row, int column) const {
  return PQgetisnull(result_.get(), row, column) != 0;
}

absl::string_view Rows::Bytes(int row, int column) const {
  return {PQgetvalue(result_.get(), row, column),
          static_cast<size_t>(PQgetlength(result_.get(), row, column))};
}

int64_t Rows::Integer(int row, int column) const {
  const absl::string_view bytes = Bytes(row, column);
  if (int64_t number = 0; PQfformat(result_.get(), column) == 0)
    return absl::SimpleAtoi(bytes, &number) ? number : 0;
  uint64_t bits = 0;
  for (const char byte : bytes) bits = (bits << 8) | static_cast<uint8_t>(byte);
  return static_cast<int64_t>(bits);
}

Session::Session(pg_conn* connection, std::stop_token stop)
    : connection_(connection, PQfinish), stop_(std::move(stop)) {
  // A cancelled wait for the standby ends in success, with only this plain warning.
  const auto receive = [](void* self, const PGresult* notice) {
    if (FieldOf(notice, PG_DIAG_SOURCE_FUNCTION) == "SyncRepWaitForLSN")
      static_cast<Session*>(self)->unreplicated_ = FieldOf(notice, PG_DIAG_MESSAGE_PRIMARY).data();
  };
  PQsetNoticeReceiver(connection, receive, this);
}

absl::StatusOr<std::unique_ptr<Session>> Session::Open(const std::string& url,
                                                       const std::stop_token& stop) {
  // One by one, since libpq gives up on the rest after a host that accepts and then hangs up, as a
  // proxy in front of a dead server does.
  std::string complaints;
  for (const PostgresHost& host : HostsOf(url)) {
    const ConnectionValues values = ValuesFor(url, host);
    std::unique_ptr<Session> session(
        new Session(PQconnectdbParams(kKeywords.data(), values.data(), /*expand_dbname=*/1), stop));
    PGconn* connection = session->connection_.get();
    if (PQstatus(connection) == CONNECTION_OK) {
      if (PQsetnonblocking(connection, 1) != 0) return session->Broken();
      return session;
    }
    const absl::string_view message = PQerrorMessage(connection);
    // The ping is for a server that says in another language that it is starting.
    const bool starting = !DescribesAnOutage(message) && absl::StrContains(message, "FATAL") &&
                          PQpingParams(kKeywords.data(), values.data(), 1) == PQPING_REJECT;
    absl::StrAppend(&complaints, starting ? "the database system is not ready\n" : message);
  }
  return DescribesAnOutage(complaints) ? absl::UnavailableError(OneLine(complaints))
                                       : Invalid(OneLine(complaints));
}

absl::StatusOr<Rows> Session::Transact(const std::string& sql,
                                       std::span<const std::string> parameters, Timeout timeout) {
  PGconn* connection = connection_.get();
  const bool sent = PQenterPipelineMode(connection) == 1 && Send(kBeginWriting) &&
                    Send(kTransactionSettings) && Send(sql, parameters) && Send("COMMIT") &&
                    PQpipelineSync(connection) == 1;
  KJ_ASSIGN_OR_RETURN(std::vector<Rows> results, Collect(sent, timeout));
  return results.size() < 2 ? Rows(nullptr) : std::move(results[1]);
}

absl::StatusOr<std::vector<Rows>> Session::Begin(Access access, const std::string& sql,
                                                 Timeout timeout) {
  KJ_ASSIGN_OR_RETURN(std::vector<Rows> results,
                      Run(absl::StrCat(access == Access::kWrite ? kBeginWriting : kBeginSnapshot,
                                       "; ", kTransactionSettings, "; ", sql),
                          timeout));
  results.erase(results.begin());
  return results;
}

absl::StatusOr<std::vector<Rows>> Session::Run(const std::string& sql, Timeout timeout) {
  return Collect(PQsendQuery(connection_.get(), sql.c_str()) == 1, timeout);
}

absl::StatusOr<Rows> Session::Call(const std::string& sql, std::span<const std::string> parameters,
                                   Timeout timeout) {
  KJ_ASSIGN_OR_RETURN(std::vector<Rows> results, Collect(Send(sql, parameters), timeout));
  return results.empty() ? Rows(nullptr) : std::move(results[0]);
}

bool Session::Send(const std::string& sql, std::span<const std::string> parameters) {
  std::vector<const char*> values;
  std::vector<int> lengths;
  for (const std::string& parameter : parameters) {
    values.push_back(parameter.data());
    lengths.push_back(static_cast<int>(parameter.size()));
  }
  const std::vector<int> binary(parameters.size(), 1);
  return PQsendQueryParams(connection_.get(), sql.c_str(), std::ssize(parameters), nullptr,
                           values.data(), lengths.data(), binary.data(), 1) == 1;
}

absl::StatusOr<std::vector<Rows>> Session::Collect(bool sent, Timeout timeout) {
  if (!sent) return Broken();
  absl::StatusOr<std::vector<Rows>> results = Receive(timeout);
  if (PQtransactionStatus(connection_.get()) != PQTRANS_INERROR) return results;
  if (PQsendQuery(connection_.get(), "ROLLBACK") == 0) return Broken();
  KJ_RETURN_IF_ERROR(Receive(kTimeout).status());
  return results;
}

absl::StatusOr<std::vector<Rows>> Session::Receive(Timeout timeout) {
  PGconn* connection = connection_.get();
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  std::vector<Rows> results;
  absl::Status status;
  for (;;) {
    // A refusal that ends the connection says more than that end does.
    if (absl::Status waited = AwaitResult(deadline); !waited.ok())
      return absl::IsFailedPrecondition(status) ? status : waited;
    PGresult* result = PQgetResult(connection);
    if (result == nullptr && PQpipelineStatus(connection) == PQ_PIPELINE_OFF) break;
    if (result == nullptr) continue;  // A pipeline has one of these after each statement.
    Rows rows(result);
    const ExecStatusType kind = PQresultStatus(result);
    if (kind == PGRES_TUPLES_OK) {
      results.push_back(std::move(rows));
    } else if (kind == PGRES_PIPELINE_SYNC) {
      if (PQexitPipelineMode(connection) == 0) return Broken();
    } else if (kind != PGRES_COMMAND_OK && kind != PGRES_PIPELINE_ABORTED) {
      status.Update(ErrorOf(result));
    }
  }
  KJ_RETURN_IF_ERROR(status);
  if (!unreplicated_.empty()) return absl::UnavailableError(std::exchange(unreplicated_, {}));
  return results;
}

absl::Status Session::AwaitResult(std::chrono::steady_clock::time_point deadline) {
  constexpr Timeout kBetweenLooksAtStop{200};
  PGconn* connection = connection_.get();
  for (;;) {
    if (stop_.stop_requested()) return absl::UnavailableError("the daemon is stopping");
    const int unsent = PQflush(connection);
    if (unsent < 0 || PQstatus(connection) == CONNECTION_BAD) return Broken();
    if (unsent == 0 && PQisBusy(connection) == 0) return absl::OkStatus();
    const auto left = std::chrono::ceil<Timeout>(deadline - std::chrono::steady_clock::now());
    pollfd wanted{socket(), static_cast<int16_t>(unsent == 0 ? POLLIN : POLLIN | POLLOUT)};
    const Timeout wait = std::clamp(left, Timeout(0), kBetweenLooksAtStop);
    if (poll(&wanted, 1, static_cast<int>(wait.count())) == 0 && wait >= left) {
      return absl::UnavailableError(
          "the database did not answer in time; it may be waiting for a synchronous standby");
    }
    if (PQconsumeInput(connection) == 0) return Broken();
  }
}

absl::Status Session::Broken() const {
  return absl::UnavailableError(OneLine(PQerrorMessage(connection_.get())));
}

absl::Status Session::Listen() {
  // A pooler makes up the process id that it gives. It would leave the LISTEN to its other clients.
  KJ_ASSIGN_OR_RETURN(const Rows backend, Transact("SELECT pg_backend_pid()", {}));
  if (backend.Integer(0, 0) != PQbackendPID(connection_.get())) return absl::OkStatus();
  return Run("LISTEN kjudge").status();
}

bool Session::TakeNews() {
  bool news = PQconsumeInput(connection_.get()) == 0;
  while (PGnotify* notification = PQnotifies(connection_.get())) {
    news |= notification->be_pid != PQbackendPID(connection_.get());
    PQfreemem(notification);
  }
  return news;
}

int Session::socket() const { return PQsocket(connection_.get()); }

}  // namespace kjudge
