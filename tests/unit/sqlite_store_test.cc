#include <fstream>

#include "judge_store/sqlite/sqlite_store.h"
#include "judge_store/sqlite/store_file.h"
#include "kernels/base/host.h"
#include "tests/support/temporary_directory.h"
#include "tests/unit/store_fixture.h"

namespace kjudge {
namespace {

class SqliteStoreTest : public StoreFixture {
 protected:
  void SetUp() override { ASSERT_OK(Reopen()); }
  void TearDown() override { store_.reset(); }

  absl::Status Reopen(SqliteOptions options = {}) {
    store_.reset();
    KJ_ASSIGN_OR_RETURN(store_, OpenSqliteStore(path_, std::move(options)));
    return absl::OkStatus();
  }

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
};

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
