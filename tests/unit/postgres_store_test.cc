#include "judge_store/postgres/postgres_store.h"

#include <atomic>
#include <future>
#include <thread>

#include "judge_store/ledger.h"
#include "judge_store/postgres/url.h"
#include "judge_store/sqlite/sqlite_journal.h"
#include "kernels/base/hash.h"
#include "tests/support/postgres_process.h"
#include "tests/unit/store_fixture.h"

namespace kjudge {
namespace {

bool BecomesTrue(const std::function<bool()>& condition) {
  for (int waits = 0; waits < 6000; ++waits) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

class PostgresStoreTest : public StoreFixture {
 protected:
  void SetUp() override { ASSERT_OK(server_.Start()); }
  void TearDown() override { store_.reset(); }

  std::unique_ptr<Store> Open(PostgresOptions options = {}) const {
    return OpenPostgresStore(server_.url(), std::move(options)).value();
  }
  std::unique_ptr<Ledger> OpenLedger(Ledger::Options options = {}) const {
    return Ledger::Open(Open(), std::move(options)).value();
  }
  bool SomeSessionWaitsForALock() const {
    return BecomesTrue([this] {
      return server_.QueryInteger("SELECT count(*) FROM pg_locks WHERE NOT granted").value() > 0;
    });
  }

  PostgresProcess server_;
};

TEST_F(PostgresStoreTest, ManyThatStartAtOnceMigrateOnce) {
  PostgresOptions newer;
  newer.schema.push_back(
      {kStoreFormat + 1, "SELECT pg_sleep(0.2); CREATE TABLE added AS SELECT 1 AS one"});
  for (const PostgresOptions& options : {PostgresOptions{}, newer}) {
    std::vector<std::jthread> starters;
    starters.reserve(8);
    for (int i = 0; i < 8; ++i) {
      starters.emplace_back(
          [&] { EXPECT_OK(Open(options)->Append(RandomId(), std::vector{Put("a", "1")})); });
    }
  }
  store_ = Open(newer);
  EXPECT_EQ(Snapshot(), Log{"16 a=1"});
}

TEST_F(PostgresStoreTest, OlderDaemonStopsReadingAndWritingOnceAnotherHasMigrated) {
  store_ = Open();
  Snapshot();
  PostgresOptions newer;
  newer.schema.push_back({kStoreFormat + 1, "SELECT 1"});
  Open(newer);
  EXPECT_ERROR(Append({Put("a", "1")}), kUnavailable, "newer kjudge");
  EXPECT_ERROR(Changes(), kUnavailable, "newer kjudge");
  EXPECT_EQ(server_.QueryInteger("SELECT count(*) FROM kjudge_records").value(), 0);
}

// With revisions from a sequence, a reader would pass the early one before it commits.
TEST_F(PostgresStoreTest, TransactionsThatWouldCommitOutOfOrderAreBothRead) {
  store_ = Open();
  Snapshot();
  const std::unique_ptr<Session> early = Session::Open(server_.url()).value();
  const auto begin_append = [&early](int token) {
    return early->Run(absl::StrCat("BEGIN; SELECT kjudge_append(", kStoreFormat, ", ", token,
                                   ", 1000, '{6}', '{early}', '{1}', '{NULL}')"));
  };
  const auto append_later = [this](const std::string& key) {
    return std::async(std::launch::async, [this, key] {
      return Open()->Append(RandomId(), std::vector{Put(key, "1")});
    });
  };
  for (const bool commits : {false, true}) {
    ASSERT_OK(begin_append(77));
    auto late = append_later(commits ? "late" : "after a rollback");
    ASSERT_TRUE(SomeSessionWaitsForALock());
    EXPECT_EQ(Changes().value(), Log{});
    ASSERT_OK(early->Run(commits ? "COMMIT" : "ROLLBACK"));
    ASSERT_OK(late.get());
    EXPECT_EQ(Changes().value(),
              commits ? (Log{"2 early=1", "3 late=1"}) : Log{"1 after a rollback=1"});
  }
}

TEST_F(PostgresStoreTest, OneOfManyWinsALeaseOrACompareAndSet) {
  std::atomic<int> leases = 0;
  std::atomic<int> writes = 0;
  {
    std::vector<std::jthread> rivals;
    rivals.reserve(4);
    for (int i = 0; i < 4; ++i) {
      rivals.emplace_back([&, store = Open()] {
        for (int round = 0; round < 50; ++round) {
          const std::string key = absl::StrCat(round);
          if (store->AcquireLease(key, std::chrono::hours(1)).value().fence != 0) ++leases;
          if (store->Append(RandomId(), std::vector{Put(key, "1", 0)}).ok()) ++writes;
        }
      });
    }
  }
  EXPECT_EQ(leases, 50);
  EXPECT_EQ(writes, 50);
}

TEST_F(PostgresStoreTest, AppendOfSeveralStatementsIsWholeOnceAndKeepsReadersPlaces) {
  constexpr int kRecords = 20'001;
  store_ = Open({.history = 10});
  Snapshot();
  std::vector<RecordWrite> writes;
  writes.reserve(kRecords);
  for (int i = 0; i < kRecords; ++i) writes.push_back(Put(absl::StrCat(i), "1"));
  writes.back().expected_revision = 7;
  EXPECT_ERROR(store_->Append(1, writes), kAborted, "");
  EXPECT_EQ(Changes().value(), Log{});
  writes.back().expected_revision = 0;
  for (int tries = 0; tries < 2; ++tries) EXPECT_EQ(store_->Append(1, writes).value(), kRecords);
  EXPECT_EQ(Changes().value().size(), kRecords);
}

TEST_F(PostgresStoreTest, LedgerIsToldOfAnothersWriteWithoutPolling) {
  const std::unique_ptr<Ledger> reader = OpenLedger({.poll_period = std::chrono::hours(1)});
  ASSERT_OK(OpenLedger()->Write({{Ban{"neg", "a"}}}));
  EXPECT_TRUE(BecomesTrue([&] { return reader->Read().index.standings().IsBanned("neg", "a"); }));
}

TEST_F(PostgresStoreTest, LedgerStartsInAnOutageHoldsABoundedAmountAndStoresItLater) {
  ASSERT_OK(OpenLedger()->Write({{Ban{"neg", "before"}}}));
  server_.Stop();
  const TemporaryDirectory directory;
  const std::unique_ptr<Ledger> ledger =
      OpenLedger({.max_unstored = 1, .journal = MakeSqliteJournal(directory / kJournalFileName)});
  EXPECT_ERROR(ledger->health(), kUnavailable, "the store is unavailable");
  EXPECT_ERROR(ledger->Write({{Ban{"neg", "refused"}}}), kUnavailable, "Connection refused");
  EXPECT_OK(ledger->WriteOrHoldInOutage({{Ban{"neg", "held"}}}));
  EXPECT_ERROR(ledger->WriteOrHoldInOutage({{Ban{"neg", "refused"}}}), kResourceExhausted,
               "limit of 1 unstored");
  EXPECT_TRUE(ledger->Read().index.standings().IsBanned("neg", "held"));
  ASSERT_OK(server_.Start());
  ASSERT_TRUE(BecomesTrue([&] { return ledger->progress().unstored == 0; }));
  const std::unique_ptr<Ledger> other = OpenLedger();
  for (const Ledger* each : {ledger.get(), other.get()}) {
    const Ledger::View view = each->Read();
    EXPECT_TRUE(view.index.standings().IsBanned("neg", "before"));
    EXPECT_TRUE(view.index.standings().IsBanned("neg", "held"));
    EXPECT_FALSE(view.index.standings().IsBanned("neg", "refused"));
  }
}

TEST(PostgresUrl, IsShownWithoutItsSecrets) {
  EXPECT_EQ(DescribePostgresUrl("postgres://me:s3cret@a:1,[::1]:2/db?sslpassword=s3cret").value(),
            "postgresql://me@a:1,[::1]:2/db");
  EXPECT_EQ(DescribePostgresUrl("postgresql:///db?password=s3cret").value(), "postgresql:///db");
}

TEST(PostgresUrl, MalformedOneIsRefusedWithoutItsSecrets) {
  for (const char* url :
       {"mysql://me:s3cret@host/db", "password=s3cret", "postgresql://me:s3cret%zz@host/db",
        "postgresql://me:x@s3cret@host/db", "postgresql://me:s3cret/x@host/db",
        "postgresql://me:s3cret@[::1/db", "postgresql://me:s3cret@[::1]x/db",
        "postgresql://me:s3cret@host:99999/db", "postgresql://me:s3cret/db",
        "postgresql://host/db?pasword=s3cret", "postgresql://host/db?password=s3cret=x"}) {
    const absl::Status status = DescribePostgresUrl(url).status();
    EXPECT_INVALID(status, "the store's URL is malformed") << url;
    EXPECT_THAT(status.ToString(), testing::Not(testing::HasSubstr("s3cret")));
  }
}

TEST(PostgresOutage, IsToldFromAMistake) {
  const std::string at = R"(connection to server at "10.0.0.1", port 5432 failed: )";
  const std::string refused = at + "Connection refused\n\tIs the server running on that host?\n";
  const std::string nameless = "could not translate host name \"db\" to address: Unknown\n";
  const std::string password = at + "FATAL:  password authentication failed for user \"me\"\n";
  EXPECT_TRUE(DescribesAnOutage(refused));
  EXPECT_TRUE(DescribesAnOutage(refused + at + "session is read-only\n"));
  EXPECT_TRUE(DescribesAnOutage(nameless + refused));
  EXPECT_FALSE(DescribesAnOutage(nameless));
  EXPECT_FALSE(DescribesAnOutage(password));
  EXPECT_FALSE(DescribesAnOutage(refused + password));
}

}  // namespace
}  // namespace kjudge
