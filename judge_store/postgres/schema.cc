#include "judge_store/postgres/schema.h"

#include "judge_store/store.h"

namespace kjudge {
namespace {

// A key can be longer than an index entry may be, so its hash is indexed.
constexpr const char* kTables = R"sql(
  CREATE TABLE kjudge_head (format integer NOT NULL, identity bigint NOT NULL);
  CREATE UNIQUE INDEX kjudge_head_is_one_row ON kjudge_head ((true));
  INSERT INTO kjudge_head VALUES (0, hashtextextended(gen_random_uuid()::text, 0));
  CREATE TABLE kjudge_records (
    revision bigint PRIMARY KEY,
    type smallint NOT NULL,
    key bytea NOT NULL,
    value bytea);
  CREATE UNIQUE INDEX kjudge_records_by_key ON kjudge_records (type, sha256(key));
  CREATE TABLE kjudge_appends (revision bigint PRIMARY KEY, token bigint NOT NULL UNIQUE);
  INSERT INTO kjudge_appends SELECT 0, identity FROM kjudge_head;
  CREATE TABLE kjudge_leases (
    key_hash bytea PRIMARY KEY,
    fence bigint NOT NULL,
    token bigint NOT NULL,
    expires timestamptz NOT NULL,
    note bytea NOT NULL);
)sql";

// One call, so that a daemon which freezes or is cut off never holds the log's lock.
constexpr const char* kAppend = R"sql(
  CREATE FUNCTION kjudge_append(writer_format integer, append_token bigint, history bigint,
      types smallint[], keys bytea[], contents bytea[], expected bigint[])
  RETURNS bigint LANGUAGE plpgsql AS $$
  DECLARE
    stored_format integer;
    latest bigint;
    conflict record;
  BEGIN
    -- The row stays locked until commit, so revisions become visible in order. As a write, it also
    -- makes a repeated append wait until the standby has the first.
    UPDATE kjudge_head SET format = format RETURNING format INTO STRICT stored_format;
    IF stored_format <> writer_format THEN
      RAISE 'the store now has format version %, and this kjudge writes version %',
        stored_format, writer_format;
    END IF;
    SELECT revision INTO latest FROM kjudge_appends WHERE token = append_token;
    IF FOUND THEN RETURN latest; END IF;
    SELECT max(revision) INTO latest FROM kjudge_appends;
    IF cardinality(keys) = 0 THEN RETURN latest; END IF;

    SELECT * INTO conflict FROM (
      SELECT w.wanted, coalesce((
        SELECT r.revision FROM kjudge_records r
        WHERE r.type = w.type AND sha256(r.key) = sha256(w.key) AND r.value IS NOT NULL), 0) actual
      FROM unnest(types, keys, expected) w (type, key, wanted) WHERE w.wanted IS NOT NULL) checks
    WHERE actual <> wanted;
    IF FOUND THEN
      RAISE 'the record is at revision %, not %', conflict.actual, conflict.wanted
        USING ERRCODE = 'KJ001';
    END IF;

    -- A reader whose place is forgotten takes a snapshot, so it needs none of these tombstones.
    IF latest >= history THEN
      DELETE FROM kjudge_records WHERE value IS NULL
        AND revision > (SELECT min(revision) FROM kjudge_appends)
        AND revision <= (SELECT min(revision) FROM kjudge_appends WHERE revision > latest - history);
      DELETE FROM kjudge_appends WHERE revision <= latest - history;
    END IF;

    INSERT INTO kjudge_records
      SELECT DISTINCT ON (w.type, w.key) latest + w.place, w.type, w.key, w.value
      FROM unnest(types, keys, contents) WITH ORDINALITY w (type, key, value, place)
      ORDER BY w.type, w.key, w.place DESC
    ON CONFLICT (type, sha256(key))
      DO UPDATE SET revision = excluded.revision, value = excluded.value;
    latest := latest + cardinality(keys);
    INSERT INTO kjudge_appends VALUES (latest, append_token);
    NOTIFY kjudge;
    RETURN latest;
  END $$;
)sql";

// Losing a lease in a crash only costs a second tuning run, so these wait for no disk. Fences come
// from the clock, which unlike a counter does not go back in a crash or a failover.
constexpr const char* kLeases = R"sql(
  CREATE FUNCTION kjudge_acquire(lease_key bytea, call_token bigint, term interval,
      OUT granted bigint, OUT lapsed_note bytea) LANGUAGE plpgsql AS $$
  DECLARE
    held kjudge_leases;
  BEGIN
    SET LOCAL synchronous_commit = off;
    SELECT * INTO held FROM kjudge_leases WHERE key_hash = sha256(lease_key);
    IF held.token = call_token THEN granted := held.fence; RETURN; END IF;
    IF held.expires > clock_timestamp() THEN RETURN; END IF;
    INSERT INTO kjudge_leases AS lease VALUES (sha256(lease_key),
      greatest(held.fence + 1, extract(epoch FROM clock_timestamp()) * 1000000),
      call_token, clock_timestamp() + term, '')
    ON CONFLICT (key_hash) DO UPDATE
      SET fence = excluded.fence, token = excluded.token, expires = excluded.expires, note = ''
      WHERE lease.fence = held.fence AND lease.expires = held.expires
    RETURNING fence, held.note INTO granted, lapsed_note;
  END $$;

  CREATE FUNCTION kjudge_renew(lease_key bytea, own_fence bigint, term interval, new_note bytea)
  RETURNS void LANGUAGE plpgsql AS $$
  BEGIN
    SET LOCAL synchronous_commit = off;
    UPDATE kjudge_leases SET expires = clock_timestamp() + term, note = new_note
      WHERE key_hash = sha256(lease_key) AND fence = own_fence;
    IF NOT FOUND THEN RAISE 'the lease was taken over' USING ERRCODE = 'KJ001'; END IF;
  END $$;

  CREATE FUNCTION kjudge_release(lease_key bytea, own_fence bigint)
  RETURNS void LANGUAGE plpgsql AS $$
  BEGIN
    SET LOCAL synchronous_commit = off;
    DELETE FROM kjudge_leases WHERE key_hash = sha256(lease_key) AND fence = own_fence;
  END $$;
)sql";

// Within a transaction.
absl::StatusOr<int64_t> FormatOf(Session& session) {
  // Not to_regclass, whose cache may lack a table that was made since the transaction began.
  KJ_ASSIGN_OR_RETURN(const Rows head, session.Call(R"sql(
    SELECT FROM pg_class JOIN pg_namespace schema ON schema.oid = relnamespace
    WHERE relname = 'kjudge_head' AND nspname = ANY (current_schemas(false)))sql",
                                                    {}));
  if (head.size() == 0) return 0;
  KJ_ASSIGN_OR_RETURN(const Rows rows, session.Call("SELECT format FROM kjudge_head", {}));
  if (rows.size() == 1) return rows.Integer(0, 0);
  return absl::DataLossError("the store is damaged: the table kjudge_head is empty");
}

}  // namespace

std::vector<SchemaStep> SchemaSteps() {
  return {{kOldestStoreFormat, absl::StrCat(kTables, kAppend, kLeases)},
          {kStoreFormat, "SELECT 'only record types are new'"}};
}

absl::Status MigrateSchema(Session& session, const std::vector<SchemaStep>& steps) {
  constexpr std::chrono::minutes kLongestMigration{10};
  constexpr const char* kLock = R"sql(
    SET LOCAL lock_timeout = 0;
    SELECT pg_advisory_xact_lock(x'6B6A6467'::bigint);  -- "kjdg"
    SET LOCAL lock_timeout = '4s')sql";
  const int ours = steps.back().format;
  KJ_RETURN_IF_ERROR(session.Begin(Session::Access::kWrite, "").status());
  KJ_ASSIGN_OR_RETURN(int64_t found, FormatOf(session));
  KJ_RETURN_IF_ERROR(session.Run("COMMIT").status());
  if (found >= ours) return CheckFormat("the database", found, ours);
  KJ_RETURN_IF_ERROR(session.Begin(Session::Access::kWrite, kLock, kLongestMigration).status());
  KJ_ASSIGN_OR_RETURN(found, FormatOf(session));
  if (found != 0) KJ_RETURN_IF_ERROR(CheckFormat("the database", found, ours));
  std::string sql = found == 0 ? "" : "UPDATE kjudge_head SET format = format;";
  for (const SchemaStep& step : steps) {
    if (step.format > found) absl::StrAppend(&sql, step.sql, ";");
  }
  absl::StrAppend(&sql, "UPDATE kjudge_head SET format = ", ours, "; COMMIT");
  return Located(session.Run(sql, kLongestMigration).status(), "migrating to format version ",
                 ours);
}

}  // namespace kjudge
