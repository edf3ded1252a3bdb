#include <fstream>

#include "judge_store/sqlite/sqlite_store.h"
#include "judge_store/sqlite/store_file.h"
#include "kernels/core/host.h"
#include "tests/support/matchers.h"
#include "tests/support/temporary_directory.h"

namespace kjudge {
namespace {

using Log = std::vector<std::string>;

RecordWrite Put(const std::string& key, std::optional<std::string> value,
                std::optional<int64_t> expected = std::nullopt) {
  return {{RecordType::kPin, key, std::move(value)}, expected};
}

class SqliteStoreTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_OK(Reopen()); }

  absl::Status Reopen(SqliteOptions options = {}) {
    store_.reset();
    KJ_ASSIGN_OR_RETURN(store_, OpenSqliteStore(path_, std::move(options)));
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> Append(const std::vector<RecordWrite>& writes) {
    return store_->Append(++token_, writes);
  }

  // Entries are "REVISION KEY=VALUE". Both move `cursor_`.
  absl::StatusOr<Log> Read(bool snapshot) {
    Log log;
    const auto note = [&log](const Record& record, int64_t revision) {
      log.push_back(
          absl::StrCat(revision, " ", record.key, "=", record.value.value_or("(erased)")));
      return absl::OkStatus();
    };
    KJ_ASSIGN_OR_RETURN(cursor_,
                        snapshot ? store_->Snapshot(note) : store_->ReadSince(cursor_, note));
    return log;
  }
  Log Snapshot() { return Read(true).value(); }
  absl::StatusOr<Log> Changes() { return Read(false); }

  // Expects the file as `damage` leaves it to be refused and not touched.
  void ExpectRefused(const std::function<void(std::string&)>& damage, absl::StatusCode code,
                     const std::string& words) {
    store_.reset();
    std::string bytes = ReadFile(path_).value();
    damage(bytes);
    std::ofstream(path_, std::ios::binary) << bytes;
    const absl::Status status = Reopen();
    EXPECT_TRUE(FailsWith(status, code, words));
    EXPECT_TRUE(FailsWith(status, code, "left untouched"));
    EXPECT_TRUE(ReadFile(path_).value() == bytes);
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(directory_.path()), {}), 1);
  }

  TemporaryDirectory directory_;
  std::string path_ = directory_ / "a store?.sqlite";
  std::unique_ptr<Store> store_;
  Cursor cursor_;
  uint64_t token_ = 0;
};

TEST_F(SqliteStoreTest, RevisionsHaveNoGapsEvenAfterAFailedAppend) {
  EXPECT_EQ(Append({Put("a", "1"), Put("b", "")}).value(), 2);
  EXPECT_FALSE(Append({Put("c", "1"), Put("a", "2", 7)}).ok());
  EXPECT_EQ(Append({Put("d", "1")}).value(), 3);
  ASSERT_OK(Reopen());
  EXPECT_EQ(Snapshot(), (Log{"1 a=1", "2 b=", "3 d=1"}));
}

TEST_F(SqliteStoreTest, AppendIsIdempotent) {
  const std::vector writes = {Put("a", "1")};
  EXPECT_EQ(store_->Append(99, writes).value(), 1);
  ASSERT_OK(Append({Put("a", "2")}));
  EXPECT_EQ(store_->Append(99, writes).value(), 1);
  EXPECT_EQ(Snapshot(), Log{"2 a=2"});
}

TEST_F(SqliteStoreTest, CompareAndSetWritesOnlyOverTheExpectedRevision) {
  EXPECT_OK(Append({Put("a", "1", 0)}));
  EXPECT_ERROR(Append({Put("a", "2", 0)}), kAborted, "at revision 1");
  EXPECT_OK(Append({Put("a", std::nullopt, 1)}));
  EXPECT_OK(Append({Put("a", "3", 0)}));
  EXPECT_EQ(Snapshot(), Log{"3 a=3"});
}

TEST_F(SqliteStoreTest, ReadSinceHasTombstonesAndASnapshotHasNone) {
  ASSERT_OK(Append({Put("a", "1"), Put("b", "1")}));
  Snapshot();
  ASSERT_OK(Append({Put("a", std::nullopt), Put("c", "1")}));
  EXPECT_EQ(Changes().value(), (Log{"3 a=(erased)", "4 c=1"}));
  EXPECT_EQ(Changes().value(), Log{});
  EXPECT_EQ(Snapshot(), (Log{"2 b=1", "4 c=1"}));
}

TEST_F(SqliteStoreTest, OldTombstonesGoAndAReaderThatMissedThemMustSnapshot) {
  ASSERT_OK(Reopen({.history = 4}));
  Snapshot();
  const Cursor behind = cursor_;
  for (int i = 0; i < 50; ++i) {
    ASSERT_OK(Append({Put(absl::StrCat(i), std::nullopt)}));
    EXPECT_EQ(Changes().value().size(), 1);
  }
  cursor_ = behind;
  EXPECT_ERROR(Changes(), kOutOfRange, "");
  EXPECT_LE(Database::Open(path_, Database::Mode::kInspect)
                ->QueryInteger("SELECT count(*) FROM records")
                .value(),
            5);
}

TEST_F(SqliteStoreTest, RestoredHistoryIsNoticedEvenAtTheSameRevision) {
  store_.reset();
  std::filesystem::copy_file(path_, directory_ / "backup");
  ASSERT_OK(Reopen());
  ASSERT_OK(Append({Put("lost", "1")}));
  Snapshot();
  std::filesystem::rename(directory_ / "backup", path_);
  ASSERT_OK(Append({Put("new", "1")}));
  EXPECT_ERROR(Changes(), kOutOfRange, "");
  EXPECT_EQ(Snapshot(), Log{"1 new=1"});
}

TEST_F(SqliteStoreTest, NewIdentityIsNoticed) {
  Snapshot();
  std::filesystem::remove(path_);
  EXPECT_ERROR(Changes(), kOutOfRange, "");
}

TEST_F(SqliteStoreTest, FileThatIsMovedAsideKeepsEveryWrite) {
  ASSERT_OK(Append({Put("a", "1")}));
  std::filesystem::rename(path_, directory_ / "aside");
  EXPECT_EQ(Snapshot(), Log{});
  path_ = directory_ / "aside";
  ASSERT_OK(Reopen());
  EXPECT_EQ(Snapshot(), Log{"1 a=1"});
}

SqliteOptions WithMigration(const std::string& sql) {
  SqliteOptions options;
  options.migrations.emplace_back([sql](Database& database) { return database.Execute(sql); });
  return options;
}

TEST_F(SqliteStoreTest, MigrationRunsOnceAndKeepsEveryRecord) {
  ASSERT_OK(Append({Put("a", "1")}));
  ASSERT_OK(Reopen(WithMigration("CREATE TABLE leases (name)")));
  ASSERT_OK(Reopen(WithMigration("CREATE TABLE leases (name)")));
  EXPECT_EQ(Snapshot(), Log{"1 a=1"});
}

TEST_F(SqliteStoreTest, FailedMigrationLeavesTheOldVersionWhole) {
  ASSERT_OK(Append({Put("a", "1")}));
  EXPECT_FALSE(Reopen(WithMigration("DELETE FROM records; SELECT no_such_column")).ok());
  ASSERT_OK(Reopen());
  EXPECT_EQ(Snapshot(), Log{"1 a=1"});
}

TEST_F(SqliteStoreTest, NewerVersionIsRefusedAndLeftUntouched) {
  ASSERT_OK(Reopen(WithMigration("CREATE TABLE leases (name)")));
  ExpectRefused([](std::string&) {}, absl::StatusCode::kFailedPrecondition, "from a newer kjudge");
}

TEST_F(SqliteStoreTest, DamageIsRefusedAndLeftUntouched) {
  for (int i = 0; i < 200; ++i)
    ASSERT_OK(
        Append({Put(absl::StrCat("key", i), absl::StrCat("value", i, std::string(100, '.')))}));
  store_.reset();
  const std::string whole = ReadFile(path_).value();
  const std::vector<std::function<void(std::string&)>> damages = {
      [](std::string& bytes) { bytes.clear(); },
      [](std::string& bytes) { bytes = "not a database"; },
      [](std::string& bytes) { bytes.resize(bytes.size() / 2); },
      [](std::string& bytes) { bytes.replace(0, 100, 100, 'x'); },
      [](std::string& bytes) { bytes.replace(bytes.size() - 4096, 4096, 4096, '\0'); },
      [](std::string& bytes) { bytes[bytes.rfind("value150")] = 'V'; }};
  for (const auto& damage : damages) {
    ExpectRefused([&](std::string& bytes) { damage(bytes = whole); }, absl::StatusCode::kDataLoss,
                  "is damaged");
  }
}

TEST(StoreFile, NetworkFileSystemsAreRecognised) {
  EXPECT_STREQ(NetworkFileSystemName(0x6969), "NFS");
  EXPECT_STREQ(NetworkFileSystemName(static_cast<int32_t>(0xFF534D42)), "SMB");
  EXPECT_EQ(NetworkFileSystemName(0xEF53), nullptr);
}

}  // namespace
}  // namespace kjudge
